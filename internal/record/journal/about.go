package journal

import (
	"encoding/json"
	"os"
	"path/filepath"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/source/files"
)

// aboutFile holds an About in JSON, for a trace that is written after record has gone.
const aboutFile = "about.json"

// About tells a recording from others.
type About struct {
	Name    string   `json:"name,omitempty"`
	Command []string `json:"command"`
}

// Write puts it into the directory of the journals.
func (a About) Write(journals string) error {
	encoded, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(journals, aboutFile), encoded, 0o666)
}

// readAbout does without a file that is missing or damaged, as no figure depends on it.
func (f *Follower) readAbout() {
	const most = 1 << 20
	var a About
	if encoded, err := files.Head(f.files, files.Join(f.dir, aboutFile), most); err == nil && json.Unmarshal(encoded, &a) == nil {
		f.defs.Name, f.defs.Command = a.Name, a.Command
	}
}

func (c *converter) noteAbout() {
	c.archive.Note(otf2write.CommandNote, c.defs.Command...)
	if c.defs.Name != "" {
		c.archive.Note(otf2write.NameNote, c.defs.Name)
	}
}
