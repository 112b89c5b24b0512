dnl PVG_KEEP_CORE: configure removes core dumps with `rm -f core ...`. In the source directory that
dnl names our core/, so rm would complain, and configure would skip the rest of its cleaning.
AC_DEFUN([PVG_KEEP_CORE], [
rm () {
  if test "[$]1 [$]2" = "-f core" && test -d core; then
    shift 2
    set -- -f "[$]@"
  fi
  command rm "[$]@"
}
])
