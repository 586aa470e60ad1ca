# shellcheck shell=bash
# The set-up that the scripts share. Sourcing it changes to the top of the repository. Each step
# does nothing when its work is done, and returns non-zero, with a reason, when it cannot do it.
#
#   GPULEAK_VENV   a Python environment to use in place of .venv; what it lacks is installed there
#   GPULEAK_BUILD  the build folder, in place of build

venv=${GPULEAK_VENV:+$(realpath -ms "$GPULEAK_VENV")}
build=${GPULEAK_BUILD:+$(realpath -ms "$GPULEAK_BUILD")}
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
venv=${venv:-$PWD/.venv}
build=${build:-$PWD/build}
conda_tool=$PWD/build-conda
cores=$(env -u OMP_NUM_THREADS nproc)
pip_options=()

announce() {
    echo "== $*" >&2
}

complain() {
    echo "${0##*/}: $*" >&2
    return 1
}

# The lines of these files, without comments and blanks.
read_lists() {
    sed -E 's/[[:space:]]*(#.*)?$//; /^$/d' "$@" | sort -u
}

is_installed() {
    # No pipe, since dpkg-query fails if it does not know one of the names.
    [[ $(dpkg-query --show --showformat='${Status};' "$@" 2>/dev/null) == *" installed;"* ]]
}

# Of "a|b", the first that apt offers, else the last.
choose_package() {
    local name names
    IFS='|' read -ra names <<<"$1"
    for name in "${names[@]}"; do
        [[ $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]] && break
    done
    echo "$name"
}

# Installs what building needs, and what the given lists add.
install_system_packages() {
    local entries entry names missing=() chosen=()
    mapfile -t entries < <(read_lists scripts/lib/apt-packages.txt "$@")
    if ! command -v apt-get >/dev/null; then
        echo "note: without apt, these or their equivalents must be there: ${entries[*]}" >&2
        return
    fi
    for entry in "${entries[@]}"; do
        IFS='|' read -ra names <<<"$entry"
        is_installed "${names[@]}" || missing+=("$entry")
    done
    ((${#missing[@]})) || return 0

    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            complain "there is no sudo; as root, install these packages: ${missing[*]}" || return
        apt=(sudo "${apt[@]}")
    fi
    announce "Installing ${missing[*]}"
    # One dead source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || true
    for entry in "${missing[@]}"; do
        chosen+=("$(choose_package "$entry")")
    done
    "${apt[@]}" install --yes --no-install-recommends "${chosen[@]}" >/dev/null ||
        complain "apt could not install ${chosen[*]}"
}

# Prints the folder from which an interpreter would import a package, without importing it.
find_package() {
    "$1" -c 'import importlib.util, pathlib, sys
spec = importlib.util.find_spec(sys.argv[1])
print(pathlib.Path(spec.origin).parents[1]) if spec and spec.origin else sys.exit(1)' "$2"
}

make_venv() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        complain "python3 must be 3.10 or later; put a newer one first on PATH" || return
    announce "Making $venv"
    python3 -m venv "$venv" || return
    # PyTorch is gigabytes, and the user's build of it fits their driver. Unlike
    # --system-site-packages, this also reaches into a virtual environment that is active.
    local theirs ours
    if theirs=$(find_package python3 torch) && python3 -c 'import torch' 2>/dev/null; then
        ours=$(find_package "$venv/bin/python3" pip)
        python3 -c 'import sys; print(f"import site; site.addsitedir({sys.argv[1]!r})")' \
            "$theirs" >"$ours/borrowed-torch.pth"
    fi
}

# Makes `python3` the environment's, if there is one.
use_venv() {
    [[ -z ${GPULEAK_VENV:-} || -x $venv/bin/python3 ]] ||
        complain "GPULEAK_VENV names $venv, which has no bin/python3" || return
    [[ ! -x $venv/bin/python3 ]] || PATH=$venv/bin:$PATH
}

pip_install() {
    python3 -m pip install --quiet --disable-pip-version-check "${pip_options[@]}" "$@" ||
        complain "pip could not install $* in $venv"
}

# For what pip installed with --no-compile. pip would use one core, and spend a third of its time on
# libraries' own tests and on hundreds of models that are not used here.
compile_packages() {
    local folder
    for folder in "$venv"/lib/python*/site-packages "$venv"/releases/*/site-packages; do
        [[ -d $folder && $folder -nt $folder/__pycache__/compiled ]] || continue
        # It fails for a file of another Python's syntax, which pip passes over too.
        python3 -W ignore -m compileall -qq -j "$cores" \
            -x 'site-packages/(.*/tests|transformers/models/(?!auto/|bert/)\w+)/' "$folder" || true
        mkdir -p "$folder/__pycache__" && touch "$folder/__pycache__/compiled"
    done
}

# Installs each list of releases, NAME.txt, under releases/NAME of the environment. They conflict
# with the environment's own, so only a program that has the folder on PYTHONPATH sees them.
install_releases() {
    local list folder
    for list; do
        folder=$venv/releases/$(basename "$list" .txt)/site-packages
        ! cmp --silent "$list" "$folder/installed.txt" || continue
        announce "Installing $list"
        rm -rf "$folder"
        pip_install --no-deps --target "$folder" --requirement "$list" &&
            cp "$list" "$folder/installed.txt" || return
    done
}

# Makes the environment, with PyTorch and cuda.h within its reach.
install_python() {
    [[ -n ${GPULEAK_VENV:-} || -x $venv/bin/pip ]] || make_venv || return
    use_venv || return
    if ! find_package python3 torch >/dev/null; then
        announce "Installing PyTorch, which takes a few minutes"
        pip_install torch numpy || return
    fi
    if ! python3 cmake/find_cuda_header.py >/dev/null; then
        announce "Installing NVIDIA's CUDA headers"
        pip_install 'nvidia-cuda-runtime>=13'
    fi
}

install_conda_tool() {
    find_package "$conda_tool/bin/python3" rattler >/dev/null 2>&1 ||
        { python3 -m venv "$conda_tool" && quietly "$conda_tool/bin/pip" install 'py-rattler~=0.30.0'; }
}

# Usage: conda_create PREFIX SPEC...
conda_create() {
    install_conda_tool || return
    for _ in 1 2 3; do # A download may break off.
        quietly "$conda_tool/bin/python3" scripts/lib/conda_create.py "$@" && return
    done
    complain "conda-forge did not give: ${*:2}"
}

# Unpacked from apt's package, since installing that would also start a Prometheus server.
install_promtool() (
    ! command -v promtool >/dev/null || return 0
    announce "Unpacking promtool"
    set -o pipefail
    folder=$(mktemp -d) && trap 'rm -rf "$folder"' EXIT && cd "$folder" &&
        quietly apt-get download "$(choose_package 'promtool|prometheus')" &&
        dpkg-deb --fsys-tarfile ./*.deb |
        tar --extract --directory "$venv" --strip-components 2 ./usr/bin/promtool
)

# Runs a command and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# Usage: build_project SOURCE FOLDER [CMAKE-OPTION...]
build_project() {
    announce "Building ${2#"$PWD/"}"
    # The variable, unlike -G, accepts a folder that was first configured for make.
    CMAKE_GENERATOR=Ninja quietly cmake -S "$1" -B "$2" "${@:3}" \
        -DPython_EXECUTABLE="$(command -v python3)" &&
        quietly cmake --build "$2" --parallel "$cores"
}
