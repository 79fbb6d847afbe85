/* <windows.h> defines min and max as macros, which GCC's C++ headers take away again. */
#ifdef __cplusplus
template <class A, class B> constexpr auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> constexpr auto max(A a, B b) { return a > b ? a : b; }
#endif
