/* With TEST_PROCESSORS, the library acts as on a machine that has so many. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

long sysconf(int name)
{
    const char *processors = name == _SC_NPROCESSORS_ONLN ? getenv("TEST_PROCESSORS") : nullptr;

    return processors ? strtol(processors, nullptr, 10)
                      : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}
