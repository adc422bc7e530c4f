# shellcheck shell=sh
# Sourced by the other scripts. All that it makes, apart from system packages, is under build/.

root=$(cd "$(dirname "$0")/.." && pwd)
toolchain=$root/build/toolchain
venv=$root/build/venv
jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
launcher= # a prefix for the commands that run freshly built programs

# purpose | test for its presence | Debian packages | conda-forge packages
system_table() {
    cat <<'TABLE'
build|has_header stdio.h|gcc libc6-dev|c-compiler
build|has make|make|make
build|has autoreconf|autoconf|autoconf
build|has automake|automake|automake
build|has libtoolize glibtoolize|libtool|libtool
build|has pkg-config|pkg-config|pkg-config
build|pkg-config hwloc|libhwloc-dev|libhwloc libxml2-devel
build|pkg-config jansson|libjansson-dev|jansson
build|pkg-config sqlite3|libsqlite3-dev|libsqlite
build|pkg-config libprotobuf-c|libprotobuf-c-dev|protobuf-c
build|pkg-config zlib|zlib1g-dev|zlib
build|has protoc-c protoc-gen-c|protobuf-c-compiler|libprotobuf
build|has_python|python3 python3-venv ca-certificates|python=3.12
test|pkg-config cmocka|libcmocka-dev|cmocka
test|has mpirun|openmpi-bin|openmpi=4
test|has_python_headers|python3-dev|
lint|has clang-format|clang-format|clang-format=14
lint|has clang-tidy|clang-tidy|clang-tools=14
lint|has shellcheck|shellcheck|shellcheck
fuzz|has_libfuzzer|clang libclang-rt-dev|clang compiler-rt
arm|has qemu-aarch64|qemu-user|
TABLE
    [ "$(uname)" != Linux ] || echo 'build|has ar|binutils|binutils'
    case $(uname -m) in
    x86_64) echo 'build|has_header libxsmm.h|libxsmm-dev|libxsmm=1.17' ;;
    *) echo 'build|has_header cblas.h|libopenblas-dev|openblas' ;;
    esac
}

python_packages() {
    case $1 in
    build) echo cffi numpy onnx ;;
    test) echo onnxruntime pytest setuptools ;;
    oracles) echo ml_dtypes torch==2.13.0 ;;
    models) echo huggingface_hub onnxruntime ;;
    transformers) echo transformers ;;
    fuzz) echo atheris torch==2.13.0 ;;
    packaging) echo auditwheel build patchelf ;;
    lint) echo huggingface_hub mypy==2.5.0 ruff==0.17.8 types-cffi==2.1.0.20261217 types-setuptools==84.2.0.20261204 ;;
    esac
}

say() {
    echo "==> $*" >&2
}

has() {
    for program; do
        command -v "$program" >/dev/null && return
    done
    return 1
}

has_header() {
    # shellcheck disable=SC2086
    echo "#include <$1>" | ${CC:-cc} ${CPPFLAGS:-} -E -
}

has_python() {
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'
}

has_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' | clang -fsanitize=fuzzer -x c -o /dev/null -
}

has_python_headers() {
    test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

# Prints the debian or conda names ($1) of the packages for $purposes: all of them, or the missing ($2).
system_packages() {
    system_table | while IFS='|' read -r purpose probe debian conda; do
        case " $purposes " in *" $purpose "*) ;; *) continue ;; esac
        if [ "$2" = all ] || ! $probe >/dev/null 2>&1 </dev/null; then
            if [ "$1" = debian ]; then echo "$debian"; else echo "$conda"; fi
        fi
    done | xargs
}

missing_python_packages() {
    for purpose in $purposes; do
        for package in $(python_packages "$purpose"); do
            grep -qsxF "$package" "$venv/packages.txt" || echo "$package"
        done
    done | sort -u | xargs
}

enter_toolchain() {
    [ -d "$toolchain/conda-meta" ] || return 0
    case $PATH in "$toolchain/bin:"*) return ;; esac
    export PATH="$toolchain/bin:$PATH"
    export PKG_CONFIG_PATH="$toolchain/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
    export CPPFLAGS="-isystem $toolchain/include ${CPPFLAGS:-}"
    export LDFLAGS="-L$toolchain/lib -Wl,-rpath,$toolchain/lib ${LDFLAGS:-}"
}

choose_installer() {
    if [ -z "$(system_packages debian missing)" ]; then
        echo none
    elif [ ! -d "$toolchain/conda-meta" ] && has apt-get && as_root true 2>/dev/null; then
        echo apt
    elif has micromamba; then
        echo conda
    else
        echo unknown
    fi
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

install_with_apt() {
    # One broken source fails the update, but need not fail the installation.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_with_conda() {
    if [ -d "$toolchain/conda-meta" ]; then action=install; else action=create; fi
    micromamba "$action" --yes --quiet --root-prefix "$root/build/mamba" --prefix "$toolchain" \
        --override-channels --channel conda-forge "$@"
    enter_toolchain
}

explain_what_is_missing() {
    cat >&2 <<MESSAGE
Some of what ipusim needs is missing, and this script can install it only with apt as root, or with micromamba.
Either install your system's equivalents of these Debian packages:

    $(system_packages debian missing)

or, without root, install micromamba, a single program: see "Micromamba Installation" in the Mamba project's
manual, or your package manager. With it on PATH, run this script again to put these conda-forge packages
in build/toolchain:

    $(system_packages conda all)
MESSAGE
    exit 1
}

# set_up [PURPOSE...]: installs what building and each purpose need, and enters the virtual environment.
# shellcheck disable=SC2086
set_up() {
    purposes="build $*"
    enter_toolchain
    "$venv/bin/python3" -c 'import pip' 2>/dev/null || rm -rf "$venv"
    installer=$(choose_installer)
    case $installer in
    apt) system=$(system_packages debian missing) && say "Will install with apt: $system" ;;
    conda) system=$(system_packages conda all) && say "Will install in build/toolchain, from conda-forge: $system" ;;
    unknown) explain_what_is_missing ;;
    esac
    packages=$(missing_python_packages)
    [ -z "$packages" ] || say "Will install in build/venv, with pip: $packages"

    [ "$installer" = none ] || "install_with_$installer" $system >&2
    [ -z "$(system_packages debian missing)" ] || explain_what_is_missing
    [ -d "$venv" ] || python3 -m venv "$venv"
    export PATH="$venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
    if [ -n "$packages" ]; then
        python3 -m pip install --quiet $packages >&2
        printf '%s\n' $packages >>"$venv/packages.txt"
    fi
}

# The name and checksum of each file that an installation is made from. Times would not do: only a folder's shows
# that a file has gone, and pip and Python change those too.
list_sources() (
    cd "$root" || exit
    find base engine include m4 sim tools python scripts/generate_binding.py \
        configure.ac Makefile.am pyproject.toml setup.py \
        \( -name __pycache__ -o -name '*.egg-info' -o -name libtool.m4 -o -name 'lt*.m4' \) -prune \
        -o -type f -exec cksum {} + | LC_ALL=C sort
)

# Installs the package and the command in the virtual environment, unless their sources are as they were.
install_ipusim() {
    stamp=$venv/ipusim.sources
    sources=$(list_sources)
    [ "$sources" != "$(cat "$stamp" 2>/dev/null)" ] || return 0
    say "Building ipusim, and installing it in build/venv"
    rm -rf "$stamp" "$root/build/setuptools" # setuptools would install again the modules that have been removed
    python3 -m pip install --quiet "$root" >&2
    printf '%s\n' "$sources" >"$stamp"
}

# make_in NAME [CONFIGURE_OPTION...]: builds in build/NAME, configuring it the first time.
make_in() {
    folder=$root/build/$1
    shift
    say "Building in build/${folder##*/}"
    [ -f "$root/Makefile.in" ] || (cd "$root" && autoreconf --install)
    mkdir -p "$folder"
    [ -f "$folder/Makefile" ] || (cd "$folder" && $launcher ../../configure --quiet "$@")
    make -C "$folder" -s -j"$jobs" LIBTOOLFLAGS=--quiet
}

# check_in NAME: runs the C tests in build/NAME, printing the logs of those that fail.
check_in() {
    $launcher make -C "$root/build/$1" -s -j"$jobs" check VERBOSE=1
}
