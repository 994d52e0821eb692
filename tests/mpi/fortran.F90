! One program for mpif.h, "use mpi" and "use mpi_f08". It makes 13 collective calls.
#ifdef WITH_mpi_f08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program fortran
#if defined(WITH_mpi_f08)
    use mpi_f08
#elif defined(WITH_mpi)
    use mpi
#endif
    implicit none
#ifdef WITH_mpif
    include 'mpif.h'
#endif
    integer :: rank, ranks, total, e

    call MPI_Init(e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    total = ranks * (ranks + 1) / 2
    call reductions()
    call movements()
    call requests()
    call MPI_Finalize(e)

contains

    subroutine check(right, what)
        logical, intent(in) :: right
        character(*), intent(in) :: what

        if (.not. right .or. e /= MPI_SUCCESS) then
            print *, 'WRONG: ', what, ' on rank ', rank
            error stop
        end if
    end subroutine

    subroutine reductions()
        double precision :: reals(2)
        complex :: number(1)
        logical :: truth(1)
        integer :: pair(2), mine(1), below(1)

        reals = [1d0, 0.5d0] * (rank + 1)
        call MPI_Allreduce(MPI_IN_PLACE, reals, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, e)
        call check(all(reals == [1d0, 0.5d0] * total), 'sum in place')
        number = cmplx(1, rank + 1)
        call MPI_Allreduce(MPI_IN_PLACE, number, 1, MPI_COMPLEX, MPI_SUM, MPI_COMM_WORLD, e)
        call check(number(1) == cmplx(ranks, total), 'complex sum')
        truth = rank == 1
        call MPI_Allreduce(MPI_IN_PLACE, truth, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, e)
        call check(truth(1), 'logical or')
        pair = [abs(rank - 1), rank]
        call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INTEGER, MPI_MINLOC, MPI_COMM_WORLD, e)
        call check(all(pair == [0, 1]), 'minloc')
        mine = rank + 1
        call MPI_Scan(mine, below, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
        call check(below(1) == (rank + 1) * (rank + 2) / 2, 'scan')
    end subroutine

    subroutine movements()
        integer :: table(2, ranks), row(ranks), ones(ranks), reversed(ranks), mine(1), i
        HANDLE(MPI_Datatype) :: first_row
        HANDLE(MPI_Comm) :: half

        table = rank
        call MPI_Type_vector(ranks, 1, 2, MPI_INTEGER, first_row, e)
        call MPI_Type_commit(first_row, e)
        call MPI_Bcast(table, 1, first_row, 1, MPI_COMM_WORLD, e)
        call check(all(table(1, :) == 1) .and. all(table(2, :) == rank), 'strided bcast')
        call MPI_Type_free(first_row, e)
        ones = 1
        reversed = [(ranks - i, i = 1, ranks)]
        mine = rank
        call MPI_Allgatherv(mine, 1, MPI_INTEGER, row, ones, reversed, MPI_INTEGER, MPI_COMM_WORLD, e)
        call check(all(row == reversed), 'allgatherv')
        row = rank
        call MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INTEGER, row, 1, MPI_INTEGER, MPI_COMM_WORLD, e)
        call check(all(row == ranks - 1 - reversed), 'alltoall in place')
        call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), 0, half, e)
        call MPI_Barrier(half, e)
        call MPI_Comm_free(half, e)
    end subroutine

    ! Each way of completing, on a collective beside a message.
    subroutine requests()
        integer, volatile :: sum(1), heard(1), mine(1)
        HANDLE(MPI_Request) :: both(2)
        integer :: way, which, count, indices(2)
        logical :: done

        mine = rank + 1
        do way = 1, 4
            sum = 0
            heard = 0
            call MPI_Irecv(heard, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, both(1), e)
            call MPI_Iallreduce(mine, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, both(2), e)
            call MPI_Send(mine, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, e)
            do while (both(1) /= MPI_REQUEST_NULL .or. both(2) /= MPI_REQUEST_NULL)
                select case (way)
                case (1)
                    call MPI_Waitall(2, both, MPI_STATUSES_IGNORE, e)
                case (2)
                    call MPI_Waitany(2, both, which, MPI_STATUS_IGNORE, e)
                case (3)
                    call MPI_Testsome(2, both, count, indices, MPI_STATUSES_IGNORE, e)
                case (4)
                    call MPI_Wait(both(1), MPI_STATUS_IGNORE, e)
                    call MPI_Test(both(2), done, MPI_STATUS_IGNORE, e)
                end select
            end do
            call check(sum(1) == total .and. heard(1) == rank + 1, 'requests')
        end do
    end subroutine
end program
