# The kernels are plain loops that the compiler must vectorise, and not turn into calls of memcpy.
# It may evaluate both sides of a floating-point choice, since kernels run with traps off.
$(BUILD)/obj/libcoll/core/kernel_%.o: ALL_CFLAGS += -ftree-vectorize -fno-builtin -fno-trapping-math
# A block stays in registers only if the loops over its vectors are unrolled whole. GCC's pragma for
# that is used up by the vectoriser.
$(BUILD)/obj/libcoll/core/kernel_%.o: ALL_CFLAGS += $(if $(filter gcc,$(COMPILER)),-fpeel-loops)
