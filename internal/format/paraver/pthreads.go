package paraver

import "longpole/internal/trace"

// The value of threadCall is the number of a call of POSIX threads, or 0 at its end. In traces of old
// versions of Extrae, the number is added to the type. Neither says which mutex or thread the call is about.
const threadCall = 61000000

// threadCalls is indexed by that number. Extrae has one for a call and its forms that try or time out.
var threadCalls = [...]string{
	2: "pthread_create", 3: "pthread_join", 5: "pthread_rwlock_wrlock", 6: "pthread_rwlock_rdlock", 7: "pthread_rwlock_unlock",
	8: "pthread_mutex_lock", 9: "pthread_mutex_unlock", 10: "pthread_cond_signal", 11: "pthread_cond_broadcast",
	12: "pthread_cond_wait", 13: "pthread_barrier_wait",
}

func isThreadCall(eventType int64) bool {
	return threadCall <= eventType && eventType < threadCall+int64(len(threadCalls))
}

// ignores reports whether an item is a call of POSIX threads that a library of MPI makes, or that no other thread can answer.
func (t *translator) ignores(it *item) bool {
	return it.kind == functionItem && isThreadCall(it.which) && (!t.threaded || t.call.eventType != 0)
}

func (s *stack) threadCall(at trace.Ticks, it *item) {
	number := it.which - threadCall
	if number == 0 {
		number = it.value
	}
	if it.value == 0 {
		s.close(at, lockFrame)
		return
	}
	if number < 0 || number >= int64(len(threadCalls)) || threadCalls[number] == "" {
		return
	}
	key := [3]int64{threadCall, number}
	if _, known := s.named[key]; !known {
		region, _ := trace.POSIXCall(threadCalls[number])
		s.named[key] = s.job.Region(region)
	}
	s.open(at, lockFrame, s.named[key])
}
