# Starts a program under QEMU if it is the target's, and else as it is. QEMU calls this for every
# execve, with `-0 NAME` in front, so nothing has to be registered with the kernel.
# The lines above set qemu, cpu, sysroot, and machine to the byte by which ELF names the target.

name=
if [ "$1" = -0 ]; then shift 2; fi
if [ "$1" = --as ]; then name=$2; shift 2; fi
if [ "$(head -c 2 "$1")" = '#!' ]; then
    # A script's interpreter may be the target's.
    read -r interpreter option <<END
$(head -n 1 "$1" | cut -c 3-)
END
    set -- "$interpreter" ${option:+"$option"} "$@"
fi
if [ "$(od -A n -t u1 -j 18 -N 1 "$1")" -eq "$machine" ] 2>/dev/null; then
    exec "$qemu" -cpu "$cpu" -execve "$0" -L "$sysroot" ${name:+-0 "$name"} "$@"
fi
exec "$@"
