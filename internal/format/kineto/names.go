package kineto

import (
	"bytes"
	"path"
	"regexp"
	"strconv"
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/trace"
)

// category is a record's "cat".
type category uint8

const (
	ignored category = iota
	operators
	// oldOperators has the annotations too.
	oldOperators
	annotations
	frames
	runtimeCalls
	synchronisations
	kernels
	copies
	categories
)

func categoryOf(v value) category {
	switch string(v.bare()) {
	case "cpu_op":
		return operators
	case "Operator":
		return oldOperators
	case "user_annotation":
		return annotations
	case "python_function":
		return frames
	case "cuda_runtime", "cuda_driver", "Runtime":
		return runtimeCalls
	case "cuda_sync":
		return synchronisations
	case "kernel", "Kernel", "gpu_memset", "Memset":
		return kernels
	case "gpu_memcpy", "Memcpy":
		return copies
	}
	return ignored
}

// role is what the reader makes of the records with a name.
type role uint8

const (
	// hidden records have no region.
	hidden role = iota
	libraryFrame
	ownFrame
	annotation
	step
	// The roles from operator to runtimeCall are of code that is busy unless it has started some communication.
	operator
	backwardOperator
	// collectiveOperator, sendOperator and receiveOperator are those of c10d, for any backend.
	collectiveOperator
	sendOperator
	receiveOperator
	// describingOperator is record_param_comms, and ncclRange the annotation in it.
	describingOperator
	ncclRange
	runtimeCall
	glooCollective
	glooSend
	glooReceive
	kernel
	ncclKernel
)

func (r role) isFrame() bool    { return r == libraryFrame || r == ownFrame }
func (r role) isOperator() bool { return r >= operator && r <= runtimeCall }

// A meaning is all that follows from a record's category and name.
type meaning struct {
	region trace.RegionID
	role   role
	call   gpu.Call
	// collective is OtherCollective unless the name tells one.
	collective trace.Collective
	// direction and pageable are for a copy.
	direction gpu.Direction
	pageable  bool
	// anySource is for a receive.
	anySource bool
}

const (
	stepRegion = "ProfilerStep"
	torch      = "torch"
)

// meaningOf returns a position in the file's meanings.
func (f *file) meaningOf(c category, name value) int32 {
	// Names that differ only in a step's number or an object's address share an entry.
	key := name.bare()
	if bytes.HasPrefix(key, []byte(stepRegion+"#")) {
		key = key[:len(stepRegion)+1]
	} else if c == frames && bytes.HasPrefix(key, []byte("<built-in")) {
		key, _, _ = bytes.Cut(key, []byte(" at 0x"))
	}
	position, known := f.names[c][string(key)]
	if !known {
		m, region := interpret(c, name.text())
		if m.role != hidden {
			m.region = f.job.Region(region)
		}
		if f.names[c] == nil {
			f.names[c] = map[string]int32{}
		}
		position = int32(len(f.meanings))
		f.names[c][string(key)], f.meanings = position, append(f.meanings, m)
	}
	return position
}

func interpret(c category, name string) (meaning, trace.Region) {
	if name == "" {
		name = "[unnamed]"
	}
	switch c {
	case frames:
		return interpretFrame(name)
	case runtimeCalls:
		region := trace.Region{Name: name, Paradigm: trace.GPU}
		if strings.Contains(name, "Query") {
			region.Construct = trace.RuntimeCall
		}
		return meaning{role: runtimeCall, call: gpu.CallOf(name)}, region
	case kernels:
		m := meaning{role: kernel}
		if gpu.IsCommunication(name) {
			m.role = ncclKernel
			m.collective, _ = gpu.CollectiveOf(name)
		}
		return m, gpu.Kernel(name)
	case copies:
		m := meaning{role: kernel, pageable: strings.Contains(name, "Pageable")}
		if strings.Contains(name, "DtoH") {
			m.direction = gpu.ToHost
		} else if strings.Contains(name, "HtoD") {
			m.direction = gpu.ToDevice
		}
		return m, trace.Region{Name: name, Paradigm: trace.Copy}
	}
	return interpretRange(c, name)
}

var (
	torchAnnotation = regexp.MustCompile(`^(?:DistributedDataParallel\.|FullyShardedDataParallel\.|FSDP::|Optimizer\.|enumerate\(Data(?:Loader|Pipe)\)#|Torch-Compiled Region|torch[.:])`)
	// Before 2022 nothing enclosed the operators of the backward pass.
	oldBackward = regexp.MustCompile(`^\w+Backward\d*$|^torch::autograd::`)
)

// interpretRange takes an operator or an annotation.
func interpretRange(c category, name string) (m meaning, region trace.Region) {
	region = trace.Region{Name: name, Code: trace.Code{Library: torch}}
	backend, operation, _ := strings.Cut(name, ":")
	operation = strings.TrimPrefix(operation, ":")
	switch {
	case strings.HasPrefix(name, stepRegion+"#"):
		return meaning{role: step}, trace.Region{Name: stepRegion}
	case backend == "c10d":
		m = interpretOperation(operation, collectiveOperator, sendOperator, receiveOperator)
	case backend == "gloo":
		m, region.Traits = interpretOperation(operation, glooCollective, glooSend, glooReceive), trace.Communication|trace.AwaitsReceiver
	case backend == "nccl":
		m = interpretOperation(operation, ncclRange, ncclRange, ncclRange)
	case name == "record_param_comms":
		m.role = describingOperator
	case gpu.InBackwardPass(name), c == oldOperators && oldBackward.MatchString(name):
		m.role = backwardOperator
	case torchAnnotation.MatchString(name) && !strings.Contains(name, "::"), strings.HasPrefix(name, "FSDP::"), strings.HasSuffix(name, "::wait_tensor"):
		m.role = annotation
	case c == operators, c == oldOperators && strings.Contains(name, "::"):
		m.role = operator
	default:
		m.role, region.Library = annotation, ""
	}
	return m, region
}

func interpretOperation(operation string, collective, send, receive role) meaning {
	switch operation = strings.TrimPrefix(operation, "i"); {
	case strings.HasPrefix(operation, "send"):
		return meaning{role: send}
	case strings.HasPrefix(operation, "recv"):
		return meaning{role: receive, anySource: strings.Contains(strings.ToLower(operation), "any")}
	}
	is, _ := gpu.CollectiveOf(operation)
	return meaning{role: collective, collective: is}
}

var (
	pythonFrame = regexp.MustCompile(`(?s)^(.*)\((\d{1,9})\): (.*)$`)
	builtIn     = regexp.MustCompile(`^<built-in \w+ ([^ >]+)(?: of (\S+) object)?`)
	address     = regexp.MustCompile(` at 0x[0-9a-fA-F]+`)
	installed   = regexp.MustCompile(`^.*(?:(?:site|dist)-packages|/lib(?:64)?/python\d[^/]*)/`)
)

// libraries are the packages that are known by name. The profiler cuts the directories of sys.path off a file's, so nothing else shows that it is installed.
var libraries = setOf(`torch torchvision torchaudio torchrec torchmetrics torchdata functorch triton numpy scipy pandas PIL sympy einops
	transformers tokenizers datasets accelerate diffusers peft trl timm deepspeed apex flash_attn xformers transformer_engine vllm sglang
	lightning pytorch_lightning lightning_fabric ray tqdm wandb tensorboard typing_extensions
	_collections_abc _weakrefset abc asyncio codecs collections concurrent contextlib copy ctypes dataclasses enum functools importlib inspect
	json logging multiprocessing os pathlib pickle posixpath queue random re runpy selectors socket subprocess threading traceback typing warnings weakref`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// interpretFrame takes "file(line): function", a built-in, or a module such as "nn.Module: Linear_0".
// Regions go by name, so a library's function, and one that many files have, gets its module as a prefix.
func interpretFrame(name string) (meaning, trace.Region) {
	if match := builtIn.FindStringSubmatch(name); match != nil {
		owner := match[2]
		if owner == "" || owner == "type" || owner == "PyCapsule" || strings.HasPrefix(owner, "pybind11") {
			owner = "builtins"
		}
		return meaning{role: libraryFrame}, trace.Region{Name: owner + "." + match[1], Code: trace.Code{Library: "Python"}}
	}
	match := pythonFrame.FindStringSubmatch(name)
	if match == nil {
		return meaning{role: libraryFrame}, trace.Region{Name: address.ReplaceAllString(name, ""), Code: trace.Code{Library: torch}}
	}
	region, function := trace.Region{File: match[1]}, match[3]
	region.Line, _ = strconv.Atoi(match[2]) // It has few digits.
	file := strings.ReplaceAll(region.File, `\`, "/")
	relative := installed.ReplaceAllString(file, "")
	module := strings.TrimSuffix(strings.TrimSuffix(strings.Trim(strings.TrimPrefix(relative, "<frozen "), "<>"), ".py"), "/__init__")
	module = strings.ReplaceAll(module, "/", ".")
	top, _, _ := strings.Cut(module, ".")
	switch {
	case strings.HasSuffix(function, "comp>") || function == "<genexpr>":
		// These are lines of the function around them.
		return meaning{}, region
	case relative != file || libraries[top] || strings.HasPrefix(file, "<frozen "):
		region.Name, region.Library = module+"."+function, strings.TrimLeft(top, "_")
		return meaning{role: libraryFrame}, region
	case function == "<module>":
		region.Name = path.Base(file)
	case strings.HasPrefix(function, "__") || function == "<lambda>" || function == "forward" || function == "backward":
		region.Name = strings.TrimSuffix(path.Base(file), ".py") + "." + function
	default:
		region.Name = function
	}
	return meaning{role: ownFrame}, region
}
