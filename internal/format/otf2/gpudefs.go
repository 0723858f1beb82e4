package otf2

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/format/otf2/launches"
	"longpole/internal/trace"
)

// gpuDefs is what the records of GPUs and their runtimes refer to, by the archive's ids.
type gpuDefs struct {
	// calls is indexed by RegionID, as far as regions.list goes.
	calls []runtimeCall
	// copies has the region of each class of copy.
	copies                [launches.AnyCopy]trace.RegionID
	streamRefs, eventRefs table[struct{}]
	siteParameters        table[struct{}]
	windows               table[windowPeers]
}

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

func kernel(name string) trace.Region {
	r := trace.Region{Name: name, Paradigm: trace.Kernel}
	if strings.Contains(name, "ncclKernel") || strings.Contains(name, "ncclDevKernel") {
		r.Traits = trace.Communication | trace.AwaitsReceiver
	}
	return r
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

// runtimeCalls has whole names, and names without the runtime's prefix and the version. A query is not among them, as it never waits.
var runtimeCalls = map[string]runtimeCall{
	"Launch": {action: submits}, "LaunchGrid": {action: submits}, "LaunchGridAsync": {action: submits},
	"GraphLaunch": {action: submits, class: launches.Graph},
	"EventRecord": {action: recordsEvent}, "EventRecordWithFlags": {action: recordsEvent}, "StreamWaitEvent": {action: makesStreamWait},
	"StreamSynchronize": {action: awaitsStream}, "EventSynchronize": {action: awaitsEvent},
	"CtxSynchronize": {action: awaitsDevice}, "DeviceSynchronize": {action: awaitsDevice}, "ThreadSynchronize": {action: awaitsDevice},
	"clEnqueueNDRangeKernel": {action: submits}, "clEnqueueTask": {action: submits}, "clEnqueueNativeKernel": {action: submits},
	"clEnqueueWriteBuffer": {action: submits, class: launches.ToDevice}, "clEnqueueWriteBufferRect": {action: submits, class: launches.ToDevice},
	"clEnqueueReadBuffer": {action: submits, class: launches.ToHost}, "clEnqueueReadBufferRect": {action: submits, class: launches.ToHost},
	"clEnqueueCopyBuffer": {action: submits, class: launches.WithinDevice}, "clEnqueueCopyBufferRect": {action: submits, class: launches.WithinDevice},
	"clFinish": {action: awaitsStream}, "clWaitForEvents": {action: awaitsSome},
	// In these the recorder itself waits.
	"DEVICE SYNCHRONIZE": {action: awaitsDevice}, "cudaSynchronize": {action: awaitsDevice}, "WAIT FOR COMMAND QUEUE": {action: awaitsSome},
}

var (
	callStem    = regexp.MustCompile(`^(?:cuda|cu|hip)([A-Z][A-Za-z0-9]*)`)
	kernelStem  = regexp.MustCompile(`Launch(Cooperative)?Kernel`)
	copyClasses = []struct {
		stem  *regexp.Regexp
		class launches.Class
	}{
		{regexp.MustCompile(`Hto[DA]`), launches.ToDevice}, {regexp.MustCompile(`[DA]toH`), launches.ToHost},
		{regexp.MustCompile(`[DA]to[DA]`), launches.WithinDevice},
	}
)

func runtimeCallNamed(name string) runtimeCall {
	m := callStem.FindStringSubmatch(name)
	if call, known := runtimeCalls[name]; known || m == nil {
		return call
	}
	switch stem := m[1]; {
	case kernelStem.MatchString(stem):
		return runtimeCall{action: submits}
	case strings.HasPrefix(stem, "Memcpy"):
		call := runtimeCall{action: submits, class: launches.AnyCopy, blocks: !strings.Contains(stem, "Async")}
		for _, c := range copyClasses {
			if c.stem.MatchString(stem) {
				call.class = c.class
			}
		}
		return call
	default:
		return runtimeCalls[stem]
	}
}
