package trace

// Lane is one sequence of work within a rank, such as a thread. A run's lanes are numbered
// by rank and then by thread, so where each rank has one, its lane has its number.
type Lane int64

// NoLane stands for a lane that is absent.
const NoLane Lane = -1

// MaxLanes is the most lanes that a run can have.
const MaxLanes = 1 << 26

// Lanes says which lanes each rank has. A rank's first is its main lane, thread 0.
type Lanes struct {
	// first has each rank's main lane, and then the number of lanes.
	first  []int32
	rankOf []int32
	// queues counts each rank's. It is nil if none has any.
	queues []int32
}

// NewLanes numbers the threads of the processes, which must not be more than MaxLanes.
func NewLanes(processes []Process) *Lanes {
	l := &Lanes{first: make([]int32, 1, len(processes)+1)}
	for rank, process := range processes {
		for range process.Threads {
			l.rankOf = append(l.rankOf, int32(rank))
		}
		l.first = append(l.first, int32(len(l.rankOf)))
		if len(process.Queues) > 0 {
			if l.queues == nil {
				l.queues = make([]int32, len(processes))
			}
			l.queues[rank] = int32(len(process.Queues))
		}
	}
	return l
}

// LaneCount is the number of lanes of all ranks.
func (d *Definitions) LaneCount() (lanes int) {
	for i := range d.Processes {
		lanes += d.Processes[i].Threads
	}
	return lanes
}

// Count is the number of lanes.
func (l *Lanes) Count() int { return len(l.rankOf) }

// Main is a rank's main lane. Its thread k is the lane Main + k.
func (l *Lanes) Main(rank Rank) Lane { return Lane(l.first[rank]) }

// Threads is the number of lanes that a rank has.
func (l *Lanes) Threads(rank Rank) int { return int(l.first[rank+1] - l.first[rank]) }

// Rank is the rank that a lane belongs to.
func (l *Lanes) Rank(lane Lane) Rank { return Rank(l.rankOf[lane]) }

// Thread is a lane's number within its rank.
func (l *Lanes) Thread(lane Lane) int64 { return int64(lane - l.Main(l.Rank(lane))) }

// IsQueue reports whether a lane is one of its rank's Queues.
func (l *Lanes) IsQueue(lane Lane) bool {
	return l.queues != nil && int32(lane) >= l.first[l.rankOf[lane]+1]-l.queues[l.rankOf[lane]]
}

// HasQueues reports whether a lane's rank has any.
func (l *Lanes) HasQueues(lane Lane) bool { return l.queues != nil && l.queues[l.rankOf[lane]] > 0 }
