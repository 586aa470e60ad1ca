# shellcheck shell=bash
# scripts/test --matrix. It needs setup.sh, steps.sh, and that script's `run_pytest`.

readonly matrix=$PWD/build-matrix

# Usage: matrix_environment NAME SPEC...
matrix_environment() {
    local prefix=$matrix/$1
    [[ $(cat "$prefix/made-of" 2>/dev/null) != "${*:2}" ]] || return 0
    announce "Getting $1"
    rm -rf "$prefix"
    conda_create "$prefix" "${@:2}" && echo "${*:2}" >"$prefix/made-of"
}

test_each_python() {
    local version versions pythons=''
    versions=$(PYTHONPATH=tests python3 -c 'from support.pythons import *; print(*VERSIONS)') ||
        return
    for version in $versions; do
        matrix_environment "python-$version" "python $version.*" || return
        pythons+=:$matrix/python-$version/bin/python
    done
    GPULEAK_TEST_PYTHONS=$pythons GPULEAK_REQUIRE_PYTHONS=1 GPULEAK_WHEEL=$(echo dist/gpuleak-*.whl) \
        run_pytest --quiet -m "each_python"
}

test_wheel() {
    scripts/wheel && GPULEAK_WHEEL=$(echo dist/gpuleak-*.whl) \
        run_pytest --quiet -m "not each_python" tests/packaging
}

# Usage: test_pytorch VERSION PYTHON-VERSION NUMPY-SPEC PYTEST-ARGUMENT...
test_pytorch() {
    local tools=$matrix/pytorch-$1/bin
    matrix_environment "pytorch-$1" "pytorch ==$1 cpu_generic*" "python $2.*" "$3" \
        pytest pytest-xdist jsonschema || return
    # Compiled once here, and not in each test that forbids writing bytecode.
    "$tools/python3" -c 'import torch._dynamo' &&
        PATH=$tools:$PATH run_pytest --quiet -m "not gpu" "${@:4}"
}

test_old_pytorch() {
    local releases=tests/preload/stack/test_pytorch_releases.py
    local holders=(
        tests/python/holders/test_kinds.py::test_references_inside_pytorch_and_numpy
        tests/python/holders/test_search.py::test_awkward_tensors_run_no_code
        tests/python/holders/test_sweeps.py::test_each_cause_in_a_pytorch_sweep_is_one_finding
    )
    step "PyTorch 2.0, which is too old" test_pytorch 2.0.0 3.10 "numpy <2" "$releases" -k too_old
    step "PyTorch 2.1, the oldest" test_pytorch 2.1.0 3.10 "numpy <2" "$releases" "${holders[@]}" \
        tests/python/adapters/test_plain_loops.py -k "not compiler_sees" # 2.1 cannot compile it.
    # Up to 2.9, saved tensors are read from memory, and 2.5 has the later of their two layouts.
    step "PyTorch 2.5" test_pytorch 2.5.1 3.12 numpy "${holders[@]}"
}

test_old_tensorflow() {
    local venv=$matrix/tensorflow-2.15
    matrix_environment tensorflow-2.15 "python 3.11.*" pip setuptools pytest pytest-xdist \
        jsonschema requests typing_extensions || return
    local PATH=$venv/bin:$PATH
    install_releases tests/python/adapters/old-releases/tensorflow-2.15.txt &&
        GPULEAK_TEST_TENSORFLOW=tensorflow-2.15 run_pytest --quiet \
            tests/python/adapters/test_tensorflow.py
}

run_matrix() {
    install_conda_tool # Now, or both of the jobs would.
    start_job test_old_pytorch
    step "the wheel" test_wheel
    step "each Python" test_each_python
    step "old releases of PyTorch" finish_job test_old_pytorch
}
