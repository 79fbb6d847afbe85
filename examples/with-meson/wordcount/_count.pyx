def words(str text):
    cdef Py_ssize_t count = 0
    cdef bint inside = False
    cdef Py_UCS4 letter
    for letter in text:
        count += not inside and not letter.isspace()
        inside = not letter.isspace()
    return count
