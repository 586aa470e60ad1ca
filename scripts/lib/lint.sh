# shellcheck shell=bash
# The linters. They need setup.sh, and clang-tidy needs a build.

# Usage: sources FIND-TEST...
sources() {
    find .ci bench examples include scripts src tests -type f \( "$@" \) -print0 2>/dev/null || true
}

# LLVM's tools differ between releases, so the one that the code was checked with comes first.
llvm_tool() {
    command -v "$1-14" || echo "$1"
}

lint_c_format() {
    sources -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' |
        xargs -0 "$(llvm_tool clang-format)" --dry-run --Werror
}

# Checks each of our C and C++ files that the build in this folder compiles.
lint_c() {
    python3 scripts/lib/tidy.py "$(llvm_tool clang-tidy)" "$1"
}

lint_shell() {
    sources -path 'scripts/*' -o -path '.ci/*' -o -name '*.sh' |
        xargs -0 grep -IlZE '^#!.*[/ ](ba)?sh$|^# shellcheck shell=' |
        xargs -0 shellcheck --external-sources
}
