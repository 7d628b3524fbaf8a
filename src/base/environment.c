#include "base/environment.h"

#include <pwd.h>
#include <unistd.h>

#include "base/strings.h"

enum { ACCOUNT_BYTES = 16 << 10 };

const char *environment_value(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[0] ? value : otherwise;
}

char *expand_home(const char *path)
{
    if (!string_starts_with(path, "~/")) {
        return string_copy(path);
    }
    const char *home = environment_value("HOME", NULL);
    char space[ACCOUNT_BYTES];
    struct passwd account;
    struct passwd *found = NULL;
    if (!home) {
        getpwuid_r(getuid(), &account, space, sizeof space, &found);
        home = found ? found->pw_dir : ".";
    }
    return string_format("%s%s", home, path + 1);
}
