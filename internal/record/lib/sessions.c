// MPI sessions. The first begins the recording, unless MPI_Init has. Ranks are those of mpi://WORLD.
#include "operations.h"

#include <stdio.h>

#ifdef HAS_Session_init
static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct session {
    MPI_Session handle;
    struct session *older;
} *sessions;

static bool add_session(MPI_Session handle) {
    struct session *s = malloc(sizeof *s);
    if (!s) return false;
    pthread_mutex_lock(&sessions_lock);
    *s = (struct session){handle, sessions};
    sessions = s;
    pthread_mutex_unlock(&sessions_lock);
    return true;
}

// Returns whether it was the last.
static bool remove_session(MPI_Session handle) {
    pthread_mutex_lock(&sessions_lock);
    struct session **at = &sessions;
    while (*at && (*at)->handle != handle) at = &(*at)->older;
    struct session *found = *at;
    if (found) *at = found->older;
    bool was_last = found && !sessions;
    pthread_mutex_unlock(&sessions_lock);
    free(found);
    return was_last;
}

// Unlike MPI_Init it does not make the ranks meet, so the recording begins only when it has returned.
int WRAPPER(Session_init)(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    static bool any;
    struct thread *t = enter(CALL_Session_init, HERE);
    if (t) release(t);
    count_initialising(1);
    int result = REAL(Session_init)(info, handler, session);
    bool nested = count_initialising(-1) > 0;
    if (result == MPI_SUCCESS && !nested && add_session(*session)) {
        // Each session has its own level of thread support.
        concurrent = true;
        if (!has_world && !__atomic_exchange_n(&any, true, __ATOMIC_ACQ_REL)) start_recording(CALL_Session_init, HERE, now());
    }
    return t ? leave(t, returned(t, result)) : result;
}

// A session that has made no communicator only asked questions, and the run is still to come.
int WRAPPER(Session_finalize)(MPI_Session *session) {
    if (session && remove_session(*session) && !has_world && has_made_comms()) {
        if (LOAD(recording) && world_rank == 0) {
            fprintf(stderr, "longpole: the program uses only MPI sessions, so the nodes' clocks were not measured, "
                            "and waiting in the last MPI_Session_finalize is not recorded\n");
        }
        if (self) stop_sampling(self);
        note_all_usage();
        finish_recording();
        int result = REAL(Session_finalize)(session);
        begin_shut_down();
        return result;
    }
    ENTER(Session_finalize, (session));
    return leave(t, DURING(t, REAL(Session_finalize)(session)));
}
#endif

// The caller frees the group. One that was kept would hinder the end of its session.
MPI_Group world_group(void) {
    MPI_Group group = MPI_GROUP_EMPTY;
    if (has_world) PMPI_Comm_group(MPI_COMM_WORLD, &group);
#ifdef HAS_Session_init
    pthread_mutex_lock(&sessions_lock);
    if (!has_world && sessions) PMPI_Group_from_session_pset(sessions->handle, "mpi://WORLD", &group);
    pthread_mutex_unlock(&sessions_lock);
#endif
    return group;
}
