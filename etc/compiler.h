/* Expands to the compiler's family, or to nothing if it is too old to build colld. */
/* clang-format off */
#if __clang_major__ >= 22
clang
#elif __GNUC__ >= 16
gcc
#endif
