#include "sandbox_service/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "common/base/text.h"

namespace deft::sandbox {

Status LeaveRoot(const std::string& user) {
  if (getuid() != 0 && geteuid() != 0) return OkStatus();
  const passwd* account = getpwnam(user.c_str());  // NOLINT(concurrency-mt-unsafe): the only call.
  if (account == nullptr || account->pw_uid == 0) {
    return InvalidArgument("sandbox.user must name an account other than root, not {}",
                           Quote(user));
  }
  const uid_t uid = account->pw_uid;
  const gid_t gid = account->pw_gid;
  // The account may have no way into the folder that the service was started in.
  if (setgroups(0, nullptr) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0 || chdir("/") != 0) {
    return ErrnoStatus("cannot become " + user);
  }
  return OkStatus();
}

}  // namespace deft::sandbox
