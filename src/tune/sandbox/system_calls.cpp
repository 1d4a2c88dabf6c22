#include "tune/sandbox/system_calls.hpp"

#include <sys/syscall.h>

#include <cerrno>

namespace gpuscope::tune {

// Calls since Linux 5.1 have one number on all processors, and older headers lack their names.

std::span<const TracedCall> traced_calls() {
  using enum CallKind;
  constexpr PathArguments kPath{-1, 0};
  constexpr PathArguments kSecondPath{-1, 1};
  constexpr PathArguments kAt{0, 1};
  constexpr PathArguments kDescriptor{0, -1};
  static constexpr TracedCall kCalls[] = {
      {SYS_openat, kOpen, kAt, 2},
      {SYS_newfstatat, kStatus, kAt, 3},
      {SYS_statx, kStatus, kAt, 2},
      {SYS_faccessat, kRead, kAt},
      {439 /* faccessat2 */, kRead, kAt, 3},
      {SYS_statfs, kRead, kPath},
      {SYS_getxattr, kRead, kPath},
      {SYS_lgetxattr, kRead, kPath, -1, false},
      {SYS_listxattr, kRead, kPath},
      {SYS_llistxattr, kRead, kPath, -1, false},
      {SYS_inotify_add_watch, kRead, kSecondPath},
      {SYS_readlinkat, kReadLink, kAt, -1, false},
      {SYS_chdir, kChangeFolder, kPath},
      {SYS_getcwd, kGetFolder},
      {SYS_execve, kExecute, kPath},
      {SYS_execveat, kExecute, kAt, 4},
      {SYS_mkdirat, kMake, kAt},
      {SYS_mknodat, kMake, kAt},
      {SYS_symlinkat, kMake, {1, 2}},
      {SYS_truncate, kTruncate, kPath},
      {SYS_fchmod, kSetAttributes, kDescriptor},
      {SYS_fchmodat, kSetAttributes, kAt},
      {SYS_fchown, kSetAttributes, kDescriptor},
      {SYS_fchownat, kSetAttributes, kAt, 4},
      {SYS_utimensat, kSetAttributes, kAt, 3},
      {SYS_setxattr, kSetAttributes, kPath},
      {SYS_lsetxattr, kSetAttributes, kPath, -1, false},
      {SYS_fsetxattr, kSetAttributes, kDescriptor},
      {SYS_removexattr, kSetAttributes, kPath},
      {SYS_lremovexattr, kSetAttributes, kPath, -1, false},
      {SYS_fremovexattr, kSetAttributes, kDescriptor},
      {SYS_unlinkat, kUnlink, kAt, 2},
      {SYS_renameat, kRename, kAt, -1, false, {2, 3}},
      {SYS_renameat2, kRename, kAt, 4, false, {2, 3}},
      {SYS_linkat, kLink, kAt, 4, false, {2, 3}},
      {SYS_bind, kBind},
      {SYS_connect, kConnect},
      {SYS_sendto, kSendTo},
      {SYS_getsockname, kSocketName},
      {SYS_getpeername, kSocketName},
#ifdef SYS_open
      {SYS_open, kOpen, kPath, 1},
      {SYS_creat, kCreateEmpty, kPath},
      {SYS_stat, kRead, kPath},
      {SYS_lstat, kRead, kPath, -1, false},
      {SYS_access, kRead, kPath},
      {SYS_readlink, kReadLink, kPath, -1, false},
      {SYS_mkdir, kMake, kPath},
      {SYS_mknod, kMake, kPath},
      {SYS_symlink, kMake, kSecondPath},
      {SYS_chmod, kSetAttributes, kPath},
      {SYS_chown, kSetAttributes, kPath},
      {SYS_lchown, kSetAttributes, kPath, -1, false},
      {SYS_utime, kSetAttributes, kPath},
      {SYS_utimes, kSetAttributes, kPath},
      {SYS_futimesat, kSetAttributes, kAt},
      {SYS_unlink, kUnlink, kPath},
      {SYS_rmdir, kRemoveFolder, kPath},
      {SYS_rename, kRename, kPath, -1, false, kSecondPath},
      {SYS_link, kLink, kPath, -1, false, kSecondPath},
#endif
  };
  return kCalls;
}

std::span<const RefusedCall> refused_calls() {
  static constexpr RefusedCall kCalls[] = {
      // Libraries fall back on older calls.
      {425 /* io_uring_setup */, ENOSYS},
      {437 /* openat2 */, ENOSYS},
      {452 /* fchmodat2 */, ENOSYS},
      {SYS_name_to_handle_at, EOPNOTSUPP},
      // These change what a path means, or reach a file without one.
      {SYS_mount, EPERM},
      {SYS_umount2, EPERM},
      {SYS_chroot, EPERM},
      {SYS_pivot_root, EPERM},
      {SYS_setns, EPERM},
      {SYS_open_by_handle_at, EPERM},
      {SYS_fanotify_init, EPERM},
      {SYS_acct, EPERM},
      {SYS_swapon, EPERM},
      {SYS_swapoff, EPERM},
      {SYS_quotactl, EPERM},
      {428 /* open_tree */, EPERM},
      {429 /* move_mount */, EPERM},
      {430 /* fsopen */, EPERM},
      {433 /* fspick */, EPERM},
      {442 /* mount_setattr */, EPERM},
      {443 /* quotactl_fd */, EPERM},
  };
  return kCalls;
}

}  // namespace gpuscope::tune
