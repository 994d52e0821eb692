# mpibench is collbench with MPI in libcoll's place. It is built for each of Debian's MPIs that is
# present, and for any other by: make build/bench/mpibench-NAME MPICC=/path/to/mpicc

MPIBENCH_OBJECTS := $(filter-out %/backend_coll.o,$(call objects,bench/collbench/*.c))
MPIBENCHES := $(foreach mpi,openmpi mpich, \
	$(if $(wildcard /usr/include/*/$(mpi)/mpi.h),$(BUILD)/bench/mpibench-$(mpi)))
MPIBENCH_CC = $(if $(filter openmpi mpich,$*),mpicc.$*, \
	$(or $(MPICC),mpicc) $(if $(MPICC),-Xlinker -rpath=$(dir $(MPICC))../lib))

define mpi_program
	@mkdir -p $(@D)
	OMPI_CC='$(CC)' MPICH_CC='$(CC)' $(MPIBENCH_CC) $(LANGUAGE) -Wall -Wextra -Werror \
		$(CFLAGS) $(LDFLAGS) $^ $(1) -o $@
endef

all: $(MPIBENCHES)

$(BUILD)/bench/mpibench-%: bench/mpibench/backend_mpi.c $(MPIBENCH_OBJECTS) \
		$(call objects,libcoll/core/*.c)
	$(call mpi_program,-ljansson)

PART_BENCHES := $(addprefix $(BUILD)/bench/,planbench enginebench kernelbench)

all: $(PART_BENCHES) $(BUILD)/bench/initbench

$(BUILD)/bench/initbench: $(BUILD)/obj/bench/initbench/main.o $(BUILD)/lib/libcoll.a
	$(link)

$(PART_BENCHES): $(BUILD)/bench/%: $(BUILD)/obj/bench/%/main.o \
		$(BUILD)/obj/bench/collbench/values.o $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS))

all: $(subst mpibench-,halo-,$(MPIBENCHES))

$(BUILD)/bench/halo-%: bench/halo/main.c
	$(mpi_program)
