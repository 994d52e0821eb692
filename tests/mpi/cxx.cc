// C++'s own predefined datatypes. Two calls.
#include <mpi.h>

#include <complex>

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    std::complex<double> sum(1, -2);
    bool anyone = rank == size - 1;

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &anyone, 1, MPI_CXX_BOOL, MPI_LOR, MPI_COMM_WORLD);
    MPI_Finalize();
    return sum != std::complex<double>(size, -2 * size) || !anyone;
}
