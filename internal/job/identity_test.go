package job

import "testing"

func TestIdentity(t *testing.T) {
	released := Identity{Ranks: 8, Events: 100, End: 5000, Runtime: 4}
	current := Identity{Fingerprint: "a", Ranks: 8, Events: 100, Runtime: 4}
	for name, c := range map[string]struct {
		was, now Identity
		same     bool
	}{
		"nothing read yet":          {released, Identity{Fingerprint: "a", Ranks: 8}, true},
		"other ranks":               {released, Identity{Ranks: 9}, false},
		"other events":              {released, Identity{Events: 101}, false},
		"recorded again":            {released, Identity{End: 5100, Runtime: 4.1}, false},
		"start-up is now left out":  {released, Identity{End: 5001, Runtime: 3}, true},
		"the origin has moved":      {released, Identity{End: 4000, Runtime: 4}, true},
		"recorded again, in window": {Identity{End: 5000}, Identity{End: 5100}, false},
		"only a run time is stored": {Identity{Runtime: 4}, Identity{End: 5100, Runtime: 4.1}, false},
		"other content":             {current, Identity{Fingerprint: "b", Ranks: 8, Events: 100, Runtime: 4}, false},
		"measured anew":             {current, Identity{Fingerprint: "a", End: 5100, Runtime: 3}, true},
	} {
		if err := c.was.Check("run", c.now); (err == nil) != c.same {
			t.Errorf("%s: %v", name, err)
		}
	}
}
