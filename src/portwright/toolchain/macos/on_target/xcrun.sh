# Answers what build scripts ask Xcode. The lines above set sdk, sdk_version and tools.

find=
while [ $# -gt 0 ]; do
    case $1 in
    -sdk | --sdk | -toolchain | --toolchain) shift ;;
    *-show-sdk-path) echo "$sdk"; exit ;;
    *-show-sdk-version) echo "$sdk_version"; exit ;;
    -f | -find | --find) find=yes ;;
    -*) ;;
    *) break ;;
    esac
    shift
done
if [ ! -f "$tools/$1" ]; then
    echo "xcrun: error: Portwright has no \"$1\", which comes with Xcode" >&2
    exit 72
fi
if [ "$find" ]; then echo "$tools/$1"; else tool=$1; shift; exec "$tools/$tool" "$@"; fi
