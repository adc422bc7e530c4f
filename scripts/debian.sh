# shellcheck shell=sh
# Unpacks Debian packages in a folder without installing them. Installing those of another architecture would
# upgrade this system's libc to match, so apt gets a state of its own.

private_apt() {
    apt-get -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack_debian ARCHITECTURE FOLDER PATTERN PACKAGE...: of the packages and all they need, those that match.
unpack_debian() (
    architecture=$1
    folder=$2
    pattern=$3
    shift 3
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$folder" "$state/lists/partial" "$state/archives/partial"
    cd "$state" || exit
    touch status
    private_apt update -qq
    names=$(private_apt install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }')
    # shellcheck disable=SC2046
    private_apt download -qq $(echo "$names" | grep -P "$pattern")
    for package in *.deb; do
        dpkg -x "$package" "$folder"
    done
    find "$folder" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$folder$(readlink "$link")" "$link"
    done
)
