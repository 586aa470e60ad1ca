#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "report/cpp_name.h"

static void only_the_qualified_name_is_left(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"main", "main"},
        {"", ""},
        {"pool::alloc(unsigned long, unsigned long*)", "pool::alloc"},
        {"void* thrust::malloc<thrust::tag>(thrust::policy<thrust::tag>&, unsigned long)",
         "thrust::malloc"},
        {"std::vector<int, std::allocator<int> >::size() const", "std::vector::size"},
        {"at::(anonymous namespace)::make[abi:cxx11](int) && [clone .cold]", "at::make"},
        {"run(int)::{lambda(long)#1}::operator()(long) const", "run::{lambda#1}::operator()"},
        {"bool less::operator< <int>(int)", "less::operator<"},
        {"stream::operator>>(int&)", "stream::operator>>"},
        {"operator new(unsigned long)", "operator new"},
        {"call<&box::operator->>(int)", "call"},
        {"cut<int", "cut"},
        {"void construct<float>(int)", "construct"},
        {"void apply_operator<float, 3>(float*)", "apply_operator"},
        {"box::operator unsigned long() const", "box::operator unsigned long"},
        {"void (*pick<int>())(int)", "void (*pick<int>())(int)"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        char *name = cpp_name_shorten(rows[i][0]);
        assert_string_equal(name, rows[i][1]);
        free(name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_qualified_name_is_left)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
