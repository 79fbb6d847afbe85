#include <omp.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cmath>
#include <stdexcept>
#include <vector>

double euclidean(const std::vector<double> &values) {
    if (values.empty()) throw std::invalid_argument("no values");
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long long i = 0; i < static_cast<long long>(values.size()); i++)
        sum += values[i] * values[i];
    return std::sqrt(sum);
}

int team_size(int wanted) {
    int size = 0;
#pragma omp parallel num_threads(wanted) reduction(+ : size)
    size++;
    return size;
}

PYBIND11_MODULE(_norms, module) {
    module.def("euclidean", &euclidean);
    module.def("team_size", &team_size);
}
