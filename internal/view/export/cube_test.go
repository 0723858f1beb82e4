package export

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

type xmlMetric struct {
	ID       int         `xml:"id,attr"`
	Type     string      `xml:"type,attr"`
	Name     string      `xml:"uniq_name"`
	DataType string      `xml:"dtype"`
	Children []xmlMetric `xml:"metric"`
}

type xmlCallPath struct {
	Region   int            `xml:"calleeId,attr"`
	Children []*xmlCallPath `xml:"cnode"`
	path     string
	caller   *xmlCallPath
}

type cubeFile struct {
	Metrics []xmlMetric    `xml:"metrics>metric"`
	Regions []string       `xml:"program>region>name"`
	Roots   []*xmlCallPath `xml:"program>cnode"`
	Nodes   []struct {
		Name      string `xml:"name"`
		Processes []struct {
			Rank    int64   `xml:"rank"`
			Threads []int64 `xml:"location>rank"`
		} `xml:"locationgroup"`
	} `xml:"system>systemtreenode>systemtreenode"`

	members   map[string][]byte
	orders    map[string][]*xmlCallPath
	locations []cellID
}

func readCube(t *testing.T, content []byte) *cubeFile {
	t.Helper()
	c := &cubeFile{members: map[string][]byte{}}
	for archive := tar.NewReader(bytes.NewReader(content)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		c.members[header.Name], err = io.ReadAll(archive)
		check(t, err)
	}
	check(t, xml.Unmarshal(c.members["anchor.xml"], c))
	if len(c.Roots) != 1 {
		t.Fatalf("%d roots", len(c.Roots))
	}
	c.orders = map[string][]*xmlCallPath{"INCLUSIVE": {c.Roots[0]}}
	c.number(c.Roots[0], "")
	for _, node := range c.Nodes {
		for _, process := range node.Processes {
			for _, thread := range process.Threads {
				c.locations = append(c.locations, cellID{rank: process.Rank, thread: thread})
			}
		}
	}
	return c
}

func (c *cubeFile) number(n *xmlCallPath, callers string) {
	n.path = strings.TrimPrefix(callers+c.Regions[n.Region], outside+" > ")
	c.orders["EXCLUSIVE"] = append(c.orders["EXCLUSIVE"], n)
	c.orders["INCLUSIVE"] = append(c.orders["INCLUSIVE"], n.Children...)
	for _, child := range n.Children {
		child.caller = n
		c.number(child, n.path+" > ")
	}
}

// values adds a metric's values, without those of callees, under a name.
func (c *cubeFile) values(m xmlMetric, name string, sign float64, cells cellValues) {
	index, data := c.members[fmt.Sprint(m.ID, ".index")][22:], c.members[fmt.Sprint(m.ID, ".data")][10:]
	for ; len(index) > 0; index = index[4:] {
		n := c.orders[m.Type][binary.LittleEndian.Uint32(index)]
		for _, id := range c.locations {
			bits := binary.LittleEndian.Uint64(data)
			value := float64(bits)
			if data = data[8:]; m.DataType == "DOUBLE" {
				value = math.Float64frombits(bits)
			}
			id.metric, id.path = name, n.path
			if cells[id] += sign * value; m.Type == "INCLUSIVE" && n.caller != nil {
				id.path = n.caller.path
				cells[id] -= sign * value
			}
		}
	}
}

func eachMetric(metrics []xmlMetric, visit func(xmlMetric)) {
	for _, m := range metrics {
		visit(m)
		eachMetric(m.Children, visit)
	}
}

// checkNothingNegative makes sure that no value is less than the sum of its callees', or of the metrics below it.
func (c *cubeFile) checkNothingNegative(t *testing.T, metrics []xmlMetric) {
	eachMetric(metrics, func(m xmlMetric) {
		rest := cellValues{}
		c.values(m, m.Name, 1, rest)
		for _, child := range m.Children {
			c.values(child, m.Name, -1, rest)
		}
		for id, value := range rest {
			if value < -1e-9 {
				t.Fatalf("%+v is %v", id, value)
			}
		}
	})
}

var ourNames = map[string]string{
	"bytes_cout": "bytes_sent", "bytes_rcvd": "bytes_received", "bytes_cin": "bytes_received",
	"mpi_latesender": "late_sender", "mpi_latesender_wo": "late_sender_wrong_order", "mpi_latereceiver": "late_receiver",
	"mpi_barrier_wait": "wait_barrier", "mpi_barrier_completion": "barrier_completion", "mpi_wait_nxn": "wait_nxn",
	"mpi_nxn_completion": "nxn_completion", "mpi_latebroadcast": "late_broadcast", "mpi_earlyreduce": "early_reduce",
	"mpi_earlyscan": "early_scan", "mpi_init_completion": "init_completion", "mpi_finalize_wait": "wait_finalize",
	"mpi_wait_direct": "wait_direct", "mpi_wait_indirect": "wait_indirect",
	"mpi_wait_propagating": "wait_propagating", "mpi_wait_terminal": "wait_terminal",
	"omp_ibarrier_wait": "omp_wait_implicit_barrier",
}

func checkCube(t *testing.T, j Job) {
	c, got := readCube(t, written(t, j, "cube")), cellValues{}
	eachMetric(c.Metrics, func(m xmlMetric) {
		if name, ok := ourNames[m.Name]; ok {
			c.values(m, name, 1, got)
		} else if _, ok := j.Summary.Totals[m.Name]; ok {
			c.values(m, m.Name, 1, got)
		}
	})
	compareCells(t, got, wantedCells(t, j, true, pathID), 1e-12)
	c.checkNothingNegative(t, c.Metrics)
}

func TestCubeHoldsEveryCell(t *testing.T) {
	forEachTrace(t, checkCube)
	for _, name := range []string{"zoo-8", "eztrace-zoo-8", "lulesh-omp-8x2"} {
		t.Run(name, func(t *testing.T) {
			checkCube(t, analysed(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", name)}))
		})
	}
}

// With rows in any other order, some call path of Score-P's own file would have less time than its callees.
func TestCubeReaderFitsScoreP(t *testing.T) {
	content, err := os.ReadFile(testenv.Shared(t, "traces", "public", "otf2", "casita-late-sender-barrier", "profile.cubex"))
	check(t, err)
	c := readCube(t, content)
	if c.Metrics[1].Type != "INCLUSIVE" || len(c.locations) == 0 {
		t.Fatalf("read %+v at %d locations", c.Metrics[1], len(c.locations))
	}
	c.checkNothingNegative(t, c.Metrics[:2])
}

func TestCubeGroupsRanksByMachine(t *testing.T) {
	j := analysed(t, job.Request{Trace: simulate(t, sim.Program{Ranks: 5, RanksPerNode: 2, Main: func(r *sim.Rank) { r.Barrier(sim.World) }})})
	c := readCube(t, written(t, j, "cube"))
	if len(c.Nodes) != 3 || c.Nodes[0].Name == c.Nodes[1].Name || c.Nodes[1].Processes[1].Rank != 3 {
		t.Errorf("got the machines %+v", c.Nodes)
	}
}

func TestCubeRefusesAHugeMatrix(t *testing.T) {
	s := &Snapshot{tables: map[string][]pageSpan{}}
	var err error
	s.file, err = os.CreateTemp(t.TempDir(), "")
	check(t, err)
	defer func() { check(t, s.Close()) }()
	defs := &trace.Definitions{Processes: make([]trace.Process, 65536)}
	for rank := range defs.Processes {
		defs.Processes[rank].Threads = 1
	}
	check(t, errors.Join(result.WriteCallTree(s, slices.Repeat(result.NewCallTree(), 10_000)), result.WriteSystem(s, defs)))
	wantRefusal(t, Job{Summary: &result.Summary{Ranks: 65536}, Tables: s}, "cube", "the limit is 4")
}
