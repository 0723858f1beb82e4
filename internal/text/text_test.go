package text

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestSafe(t *testing.T) {
	for in, want := range map[string]string{
		"solve<T> 解く é \ufffd":   "solve<T> 解く é \ufffd",
		"a\nb\tc\r":              `a\nb\tc\r`,
		"\x1b]0;title\a":         `\x1b]0;title\a`,
		"\u009b2J\x7f":           `\u009b2J\x7f`,
		"\u202eevil\u2066\u2028": `\u202eevil\u2066\u2028`,
		"caf\xe9\x9b":            `caf\xe9\x9b`,
	} {
		if got := Safe(in); got != want {
			t.Errorf("Safe(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	for _, c := range [][2]string{
		{Seconds(0), "0 s"}, {Seconds(5.2149), "5.21 s"}, {Seconds(0.4), "400 ms"}, {Seconds(0.99996), "1.00 s"},
		{Seconds(9.999), "10.0 s"}, {Seconds(123456.7), "123,457 s"}, {Seconds(-5e-6), "-5.00 us"}, {Seconds(3e-8), "30.0 ns"},
		{Percent(0), "0%"}, {Percent(1e-5), "<0.1%"}, {Percent(0.024), "2.4%"}, {Percent(0.0999), "10%"}, {Percent(0.714), "71%"},
		{Percent(0.996), "99.6%"}, {Percent(0.99999), ">99.9%"}, {Percent(1 - 1e-15), "100%"}, {Percent(-0.25), "-25%"},
		{Count(65536), "65,536"}, {Plural(1, "rank"), "1 rank"}, {Plural(int64(1200), "event"), "1,200 events"},
		{Bytes(64), "64 B"}, {Bytes(1.5 * (1 << 30)), "1.5 GiB"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestRanks(t *testing.T) {
	for want, ranks := range map[string][]int{
		"no rank":                         nil,
		"rank 5":                          {5},
		"ranks 0-3, 8":                    {8, 3, 2, 1, 0, 0},
		"ranks 0, 2-4":                    {0, 2, 3, 4},
		"ranks 0, 2, 4, 6":                {0, 2, 4, 6},
		"ranks 1, 5, ..., 17, 30":         {1, 5, 9, 13, 17, 30},
		"ranks 1, 3, 7, 9, 15, 20":        {1, 3, 7, 9, 15, 20},
		"ranks 1, 3, 7, 9, 15 and 3 more": {1, 3, 7, 9, 15, 20, 21, 40},
	} {
		if got := NamedRanks(ranks); got != want {
			t.Errorf("NamedRanks(%v) = %q, want %q", ranks, got, want)
		}
	}
}

var shortNames = map[string]string{
	"":                       "(unnamed)",
	"MPI_Send":               "MPI_Send",
	"ssor_":                  "ssor_",
	"int main(int, char**)":  "main",
	"MPI_Send() C":           "MPI_Send",
	"Real_t& Domain::x(int)": "Domain::x",
	"const char *name(void)": "name",
	"Grid<double, 3>::sweep": "Grid::sweep",
	"Grid::~Grid()":          "Grid::~Grid",
	"void CommSend(Domain&, int, Real_t& (Domain::**)(Index_t), bool)": "CommSend",
	"std::vector<std::pair<int, int> > a::B<(1>2)>::f<int>(int) const": "a::B::f",
	"T sum(const std::vector<T>&) [with T = double]":                   "sum",
	"(anonymous namespace)::pack[abi:cxx11](int) [clone .isra.0]":      "pack",
	"std::ostream& operator<< <int>(std::ostream&, A<int> const&)":     "operator<<",
	"bool Cell::operator<(Cell const&) const":                          "Cell::operator<",
	"Kernel<3>::operator()(int) const":                                 "Kernel::operator()",
	"Ptr<A>::operator->()":                                             "Ptr::operator->",
	"void* operator new[](unsigned long)":                              "operator new[]",
	"A::operator bool() const":                                         "A::operator bool",
	"operators::apply(int)":                                            "operators::apply",
	"decltype(auto) get<0>(T&&)":                                       "get",
	"A::run(int) const::{lambda(int)#1}::operator()(int) const":        "A::run::lambda::operator()",
	"main(int, char**)::<lambda(int)>":                                 "main::lambda",
	"_ZN6Domain5sweepIdEEvRSt6vectorIT_SaIS2_EE":                       "Domain::sweep",
	"_Znot mangled":                      "_Znot mangled",
	"__heat_solver_MOD_refine":           "heat_solver::refine",
	"solver_mp_refine_":                  "solver::refine",
	"!$omp parallel @lulesh.cc:2022":     "!$omp parallel @lulesh.cc:2022",
	"phase (set-up)":                     "phase (set-up)",
	"step 2/3: solve(x)":                 "step 2/3: solve(x)",
	"level(3)":                           "level(3)",
	"TRACE BUFFER FLUSH":                 "TRACE BUFFER FLUSH",
	"a < b":                              "a < b",
	"<script>alert(1)</script>":          "<script>alert(1)</script>",
	"two\nlines":                         `two\nlines`,
	strings.Repeat("x", 100):             strings.Repeat("x", 57) + "...",
	strings.Repeat("x", 100) + "::run()": "..." + strings.Repeat("x", 52) + "::run",
}

func TestShortName(t *testing.T) {
	for name, want := range shortNames {
		if got := ShortName(name); got != want {
			t.Errorf("ShortName(%q) = %q, want %q", name, got, want)
		}
	}
}

func FuzzShortName(f *testing.F) {
	for name := range shortNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		short := ShortName(name)
		hidden := strings.ContainsFunc(short, func(r rune) bool { return !unicode.IsGraphic(r) })
		if short == "" || hidden || !utf8.ValidString(short) || Safe(short) != short {
			t.Errorf("ShortName(%q) = %q", name, short)
		}
	})
}

func TestNearest(t *testing.T) {
	regions := []string{"main", "refine_mesh", "refine_mesh", "write_snapshot", "void Mesh::refine(int)", "MPI_Recv"}
	for name, want := range map[string][]string{
		"refine_msh": {"refine_mesh"},
		"refine":     {"refine_mesh", "void Mesh::refine(int)"},
		"mpi_recv":   {"MPI_Recv"},
	} {
		if got := Nearest(name, regions); !slices.Equal(got, want) {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
	if got := Nearest("zzz", regions); len(got) != 3 {
		t.Errorf("a name unlike any gets %q, want three names", got)
	}
}

func TestWrap(t *testing.T) {
	got := Wrap("it takes 400 ms, in /a/path/that/is/long 解く解く解く x", 13)
	want := []string{"it takes", "400 ms, in", "/a/path/that/is/long", "解く解く解く", "x"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWrapKeepsASizeWhole(t *testing.T) {
	if got, want := Wrap("for 620 B. of B", 7), []string{"for", "620 B.", "of B"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSafeJSON(t *testing.T) {
	const name = "é\u009b\u202e\U000e0001\x7f\n"
	encoded, err := json.Marshal(name)
	if err != nil {
		t.Fatal(err)
	}
	safe := SafeJSON(encoded)
	var decoded string
	if err := json.Unmarshal(safe, &decoded); err != nil || decoded != name || Safe(string(safe)) != string(safe) {
		t.Errorf("SafeJSON gave %q, which decodes to %q, %v", safe, decoded, err)
	}
}

func TestCallPath(t *testing.T) {
	for want, names := range map[string][]string{
		"(outside any region)": nil,
		"a.out > main":         {"a.out", "main"},
		"solve":                {"a.out", "int main(int, char**)", "solve"},
		"ssor_":                {"lu.x", "main", "MAIN__", "ssor_"},
		"b > c > d":            {"main", "a", "b", "c", "d"},
	} {
		if got := CallPath(names, 3); got != want {
			t.Errorf("CallPath(%q) = %q, want %q", names, got, want)
		}
	}
}

func TestCallPathAmong(t *testing.T) {
	rows := [][]string{{"main", "a", "send", "MPI_Wait"}, {"main", "b", "send", "MPI_Wait"}, {"main", "a", "receive", "MPI_Wait"}}
	for i, want := range []string{"send > MPI_Wait in a", "send > MPI_Wait in b", "a > receive > MPI_Wait"} {
		if got := CallPathAmong(rows[i], rows, 3); got != want {
			t.Errorf("row %d is %q, want %q", i, got, want)
		}
	}
}

func TestCallPathAmongLeavesNoTwoAlike(t *testing.T) {
	for _, c := range []struct {
		depth      int
		rows, want string
	}{
		{1, "a/wait b/wait", "wait in a|wait in b"},
		{2, "x/p/send/wait y/p/send/wait x/q/send/wait y/q/send/wait", "send > wait in p in x|send > wait in p in y|send > wait in q in x|send > wait in q in y"},
		{2, "main/f/wait main/f/f/wait main/f/f/f/wait", "f > wait in main|f > wait in f in main|f > wait in f in f"},
		{3, "main/wait main/f/wait", "wait|f > wait"},
		{2, "f/_Z4packi f/_Z4packd f/_Z3addi", "f > pack(int)|f > pack(double)|f > add"},
	} {
		var rows [][]string
		for row := range strings.FieldsSeq(c.rows) {
			rows = append(rows, strings.Split(row, "/"))
		}
		var got []string
		for _, row := range rows {
			got = append(got, CallPathAmong(row, rows, c.depth))
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%s gives %q, want %s", c.rows, got, c.want)
		}
	}
}

func TestANarrowTableKeepsCallPathsApart(t *testing.T) {
	for _, paths := range [][2]string{
		{"advec > acc_wait@advec_mom_kernel.f90:254 > cuStreamSynchronize", "advec > acc_wait@advec_mom_kernel.f90:189 > cuStreamSynchronize"},
		{"solve > exchange_the_halos_of_the_finest_grid_254", "solve > exchange_the_halos_of_the_finest_grid_189"},
	} {
		for width := 40; width <= 100; width += 10 {
			page := NewPage(Style{Width: width})
			page.Table([]Column{Number, Path, Label}, nil, [][]string{{"1 s", paths[0], "advec_mom_kernel.f90:29"}, {"1 s", paths[1], "advec_mom_kernel.f90:29"}})
			if got := page.String(); !strings.Contains(got, "254") && !strings.Contains(got, "grid_2") {
				t.Errorf("at %d columns:\n%s", width, got)
			}
		}
	}
}

func TestCommand(t *testing.T) {
	const want = `./app --key=*** 'two words' '' 'it'\''s' '\x1b[2J'`
	if got := Command([]string{"./app", "--key=***", "two words", "", "it's", "\x1b[2J"}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTableGivesWay(t *testing.T) {
	for width, want := range map[int]string{
		80: "  12.6 s  time_step > relay > MPI_Recv  relay.c:33  ranks 3, 5, 9, 11, 20\n",
		60: "  12.6 s  relay > MPI_Recv    relay.c:33  ranks 3, 5, 9, 11,\n" +
			"                                          20\n",
		40: "  12.6 s  time_step > relay > MPI_Recv\n            relay.c:33, ranks 3, 5, 9,\n            11, 20\n",
	} {
		page := NewPage(Style{Width: width})
		page.Table([]Column{Number, Label, Path, Label, Prose}, nil,
			[][]string{{"12.6 s", "", "time_step > relay > MPI_Recv", "relay.c:33", "ranks 3, 5, 9, 11, 20"}})
		if got := page.String(); got != want {
			t.Errorf("at %d columns:\n%swant:\n%s", width, got, want)
		}
	}
}

func TestTableWithAHeaderKeepsItsColumns(t *testing.T) {
	page := NewPage(Style{Width: 40})
	page.Table([]Column{Path, Number, Label}, []string{"", "excess", ""}, [][]string{{"exchange_particles", "1.07 s", "partlist.F90:829"}})
	if got, want := page.String(), "                      excess\n  exchange_particles  1.07 s\n    partlist.F90:829\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
