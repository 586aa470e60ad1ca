// Against libdw's own answer, in the libraries that this test has loaded.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "cli/symbol_table.h"

enum { SAMPLES = 1000 };

static int compare_module(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr start,
                          void *named) {
    (void)data, (void)name;
    Dwarf_Addr end = 0;
    dwfl_module_info(module, NULL, NULL, &end, NULL, NULL, NULL, NULL);
    symbol_table table = {0};
    for (Dwarf_Addr address = start; address < end; address += (end - start) / SAMPLES + 1) {
        const char *expected = dwfl_module_addrname(module, address);
        assert_ptr_equal(symbol_table_find(&table, module, address), expected);
        *(int *)named += expected != NULL;
    }
    free(table.items);
    return DWARF_CB_OK;
}

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr start,
                         const char *file, const char *link, GElf_Word sum, char **found) {
    (void)module, (void)data, (void)name, (void)start, (void)file, (void)link, (void)sum;
    *found = NULL;
    return -1;
}

static void each_address_has_the_same_name(void **state) {
    (void)state;
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf, no_debug_file, NULL, NULL};
    Dwfl *session = dwfl_begin(&callbacks);
    assert_int_equal(dwfl_linux_proc_report(session, getpid()), 0);
    dwfl_report_end(session, NULL, NULL);
    int named = 0;
    dwfl_getmodules(session, compare_module, &named, 0);
    assert_true(named > SAMPLES);
    dwfl_end(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_address_has_the_same_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
