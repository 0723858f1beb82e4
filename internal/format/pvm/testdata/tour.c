/* Three tasks, each spawned by the one before, use every group operation in a context of their own.
 * The last is 200 ms late to the gather. A fourth task waits for a message until it is killed. */
#include <pvm3.h>
#include <stdlib.h>
#include <unistd.h>

enum { TASKS = 3, ROOT = 1 };

static int spawn(char *number)
{
    char *args[] = {number, NULL};
    int child;
    if (pvm_spawn("tour", args, PvmTaskDefault, NULL, 1, &child) != 1)
        exit(1);
    return child;
}

int main(int argc, char **argv)
{
    int me = argc > 1 ? atoi(argv[1]) : 0, idler = 0, all[TASKS] = {0}, one = 0;
    char group[] = "tour";

    if (me == TASKS)
        return pvm_recv(-1, 99);
    pvm_joingroup(group);
    if (me == 0) {
        pvm_setcontext(pvm_newcontext());
        spawn("1");
    } else if (me == 1) {
        spawn("2");
    } else {
        idler = spawn("3");
    }
    pvm_barrier(group, TASKS);

    if (me == 0) {
        pvm_initsend(PvmDataDefault);
        pvm_pkstr("hello");
        pvm_bcast(group, 1);
    } else {
        pvm_recv(-1, 1);
    }
    pvm_scatter(&one, all, 1, PVM_INT, 2, group, ROOT);
    if (me == 2)
        usleep(200000);
    pvm_gather(all, &one, 1, PVM_INT, 3, group, ROOT);
    pvm_barrier(group, TASKS);
    if (idler)
        pvm_kill(idler);
    pvm_exit();
    return 0;
}
