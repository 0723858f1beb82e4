package otf2

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/format/otf2/launches"
	"longpole/internal/trace"
)

// gpuDefs is what the records of GPUs and their runtimes refer to, by the archive's ids.
type gpuDefs struct {
	// calls is indexed by RegionID, as far as regions.list goes.
	calls []runtimeCall
	// hasLaunches is set if any of them submits work.
	hasLaunches bool
	// copies has the region of each class of copy.
	copies                [launches.AnyCopy]trace.RegionID
	streamRefs, eventRefs table[struct{}]
	siteParameters        table[struct{}]
	windows               table[windowPeers]
}

const noLaunches = "The trace lacks the calls that launch the GPUs' work, so the critical path cannot pass between them and the host. " +
	"Add driver to SCOREP_CUDA_ENABLE, or api to SCOREP_OPENCL_ENABLE."

// windowPeers turns a position in a window into a location. Without members, positions index the locations.
type windowPeers struct{ members, locations []uint64 }

func (p windowPeers) location(position uint64) (uint64, bool) {
	if position < uint64(len(p.members)) {
		position = p.members[position]
	}
	if position >= uint64(len(p.locations)) {
		return 0, false
	}
	return p.locations[position], true
}

var copyNames = map[launches.Class]string{launches.ToDevice: "Memcpy HtoD", launches.ToHost: "Memcpy DtoH", launches.WithinDevice: "Memcpy DtoD"}

// newGPUDefs adds the regions of copies.
func newGPUDefs(g *globals, rs *regions) *gpuDefs {
	d := &gpuDefs{
		streamRefs:     g.named(g.attributeNames, "CUDA_STREAM_REF", "OPENCL_QUEUE_REF"),
		eventRefs:      g.named(g.attributeNames, "CUDA_EVENT_REF"),
		siteParameters: g.named(g.parameterNames, "callsite id"),
	}
	for class := launches.ToDevice; class < launches.AnyCopy; class++ {
		d.copies[class] = rs.add(trace.Region{Name: copyNames[class], Paradigm: trace.Copy})
	}
	d.calls = make([]runtimeCall, len(rs.list))
	for id, region := range rs.list {
		if region.Paradigm == trace.GPU {
			d.calls[id] = runtimeCallNamed(region.Name)
			d.hasLaunches = d.hasLaunches || d.calls[id].action == submits
		}
	}
	for _, w := range g.windows {
		comm, _ := g.comms.get(w.value.comm)
		group, _ := g.groups.get(comm.group)
		if group.globalMembers {
			group.members = nil
		}
		d.windows = append(d.windows, row[windowPeers]{w.id, windowPeers{group.members, g.commLocations[group.paradigm]}})
	}
	return d
}

// named finds the definitions that have one of some names.
func (g *globals) named(definitions table[uint32], names ...string) (found table[struct{}]) {
	for _, d := range definitions {
		if slices.Contains(names, g.texts.get(d.value)) {
			found = append(found, row[struct{}]{id: d.id})
		}
	}
	return found
}

func isGPURuntime(paradigm uint8) bool {
	return paradigm == paradigmCUDA || paradigm == paradigmHIP || paradigm == paradigmOpenCL
}

// usesQueues reports whether the accelerator locations are streams. Those of a Xeon Phi are its threads, which run no kernels.
func usesQueues(g *globals) bool {
	return slices.ContainsFunc(g.regions, func(r row[regionDef]) bool { return isGPURuntime(r.value.paradigm) || r.value.role == roleKernel })
}

var runtimeName = regexp.MustCompile(`^_*(cu|cuda|hip|cl)[A-Z]`)

// isKernel also serves archives from before kernels had a role of their own.
func isKernel(def regionDef, name, file string) bool {
	return def.role == roleKernel ||
		isGPURuntime(def.paradigm) && (strings.HasSuffix(file, "_KERNEL") || def.role == roleFunction && !runtimeName.MatchString(name))
}

var streamName = regexp.MustCompile(`^\w+ ?\[(\d{1,6}):(\d+)\]`)

// describeQueues describes the streams of one rank. Where their names have no numbers, as with OpenCL, each name stands for a device.
func describeQueues(g *globals, locations []uint64) []trace.Queue {
	queues, devices := make([]trace.Queue, len(locations)), 0
	for i, id := range locations {
		at, _ := g.locations.index(id)
		q := trace.Queue{Name: g.texts.get(g.locations[at].value.name), Device: trace.OnHost, Order: orderOf(g, id)}
		if m := streamName.FindStringSubmatch(q.Name); m != nil {
			q.Device, _ = strconv.Atoi(m[1])
			q.Name, devices = "GPU "+m[1]+" stream "+m[2], max(devices, q.Device+1)
		}
		queues[i] = q
	}
	byName := map[string]int{}
	for i := range queues {
		if q := &queues[i]; q.Device == trace.OnHost {
			if _, seen := byName[q.Name]; !seen {
				byName[q.Name] = devices + len(byName)
			}
			q.Device = byName[q.Name]
			q.Name = "GPU " + strconv.Itoa(q.Device) + " queue " + strconv.Itoa(i)
		}
	}
	return queues
}

// orderOf reads a stream's properties. Only with HIP do they tell a blocking stream: it has a priority, and is not marked as non-blocking.
func orderOf(g *globals, location uint64) trace.StreamOrder {
	order := trace.Independent
	for _, p := range g.properties[location] {
		switch name := g.texts.get(p.name); {
		case name == "hipNullStream", name == "CUDA_NULL_STREAM" && g.texts.get(uint32(p.value)) != "no":
			return trace.DefaultStream
		case name == "hipStreamNonBlocking":
			return trace.Independent
		case name == "hipStreamPriority":
			order = trace.BlockingStream
		}
	}
	return order
}

// An action is what a call of a GPU's runtime does to its streams.
type action uint8

const (
	noAction action = iota
	submits
	recordsEvent
	makesStreamWait
	awaitsStream
	awaitsEvent
	awaitsDevice
	awaitsSome
)

func (a action) awaits() bool { return a >= awaitsStream }

type runtimeCall struct {
	action action
	class  launches.Class
	// blocks is set for a copy that is not asynchronous.
	blocks bool
}

var actions = map[gpu.Call]action{
	gpu.RecordsEvent: recordsEvent, gpu.WaitsForEvent: makesStreamWait,
	gpu.SynchronisesStream: awaitsStream, gpu.SynchronisesEvent: awaitsEvent, gpu.SynchronisesDevice: awaitsDevice,
}

// otherWaits has OpenCL's calls, and the regions in which the recorder itself waits.
var otherWaits = map[string]action{
	"clFinish": awaitsStream, "clWaitForEvents": awaitsSome,
	"DEVICE SYNCHRONIZE": awaitsDevice, "cudaSynchronize": awaitsDevice, "WAIT FOR COMMAND QUEUE": awaitsSome,
}

// submitters has the names of the calls that submit each class of work. The first match holds.
var submitters = []struct {
	name  *regexp.Regexp
	class launches.Class
}{
	{regexp.MustCompile(`^(cu|cuda|hip)\w*Launch((Cooperative)?Kernel|Grid|_|$)|^clEnqueue(\w+Kernel|Task)$`), launches.Kernel},
	{regexp.MustCompile(`^(cu|cuda|hip)Memcpy\w*Hto[DA]|^clEnqueueWrite`), launches.ToDevice},
	{regexp.MustCompile(`^(cu|cuda|hip)Memcpy\w*[DA]toH|^clEnqueueRead`), launches.ToHost},
	{regexp.MustCompile(`^(cu|cuda|hip)Memcpy\w*[DA]to[DA]|^clEnqueueCopy`), launches.WithinDevice},
	{regexp.MustCompile(`^(cu|cuda|hip)Memcpy`), launches.AnyCopy},
}

func runtimeCallNamed(name string) runtimeCall {
	call := gpu.CallOf(name)
	if strings.Contains(name, "GraphLaunch") {
		return runtimeCall{action: submits, class: launches.Graph}
	}
	for _, s := range submitters {
		if s.name.MatchString(name) {
			return runtimeCall{submits, s.class, call == gpu.Copies}
		}
	}
	return runtimeCall{action: cmp.Or(actions[call], otherWaits[name])}
}
