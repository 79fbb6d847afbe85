# Comes before cc.sh for macOS. The lines above set floor, the oldest macOS that is built for.
# A project may ask for a newer one, which its wheel's tag will then show, but not for an older.

raise_floor() {
    case $1 in '' | *[!0-9.]*) return ;; esac
    if [ "$1" != "$floor" ]; then
        floor=$(printf '%s\n' "$floor" "$1" | sort -t . -k 1,1n -k 2,2n | tail -n 1)
    fi
}
raise_floor "$MACOSX_DEPLOYMENT_TARGET"
previous=
for argument; do
    shift
    case $previous$argument in
    # One build has one processor and one SDK, which are the target's.
    -arch | -isysroot | -bundle_loader | -Xpreprocessor | -Xclang | -Xlinker) previous=$argument; continue ;;
    -arch?* | -isysroot?*) ;;
    # That would be the Python that runs the build. The target's symbols are allowed anyway.
    -bundle_loader*/python* | -Wl,-bundle_loader,*/python*) ;;
    # Apple's clang takes this option only by a back door.
    -Xpreprocessor-fopenmp | -Xclang-fopenmp) set -- "$@" -fopenmp ;;
    -mmacosx-version-min=* | -mmacos-version-min=*) raise_floor "${argument#*=}" ;;
    *) set -- "$@" $previous "$argument" ;;
    esac
    previous=
done
export MACOSX_DEPLOYMENT_TARGET="$floor"

