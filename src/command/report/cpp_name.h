// A demangled name has the function's result, its parameters and its templates' arguments, which
// can run to thousands of characters. People are shown it without those.
#pragma once

// The caller frees the result.
char *cpp_name_shorten(const char *function);
