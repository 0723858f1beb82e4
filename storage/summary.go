package storage

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/result"
)

// ownTable is the table with no name. The first byte of a key says what its page is.
const (
	ownTable = ""
	// A page of the summary's JSON, by offset.
	textPage = 'j'
	// A long list of ranks that was left out of the JSON, by its place in rankLists, as varints of the differences.
	ranksPage = 'r'
	// The headline's JSON. It is written last, so it shows that the database is whole:
	// Badger takes a manifest that was cut short for a shorter one.
	sealPage = 's'

	summaryPage = 256 << 10
	// longList is the most ranks that a list in the JSON has. Parsing JSON takes 200 ns a number.
	longList = 256
)

func ownKey(kind byte, number int) []byte {
	return binary.BigEndian.AppendUint64([]byte{kind}, uint64(number))
}

// headline is the part of a summary whose size does not depend on the number of ranks.
func headline(full *result.Summary) *result.Summary {
	short := detach(full)
	for _, list := range rankLists(short) {
		*list = nil
	}
	short.Waits, short.Causes, short.CriticalPath, short.NearCritical, short.Stages = nil, nil, nil, nil, nil
	short.Unexplained = nil
	short.Findings = short.Findings[:min(1, len(short.Findings))]
	if short.Prediction != nil {
		short.PredictedPath = nil
	}
	return short
}

// detach copies a summary so far that its lists of ranks can be replaced.
func detach(original *result.Summary) *result.Summary {
	s := *original
	s.Structure.Groups = slices.Clone(s.Structure.Groups)
	s.Waits, s.Causes, s.CriticalPath = slices.Clone(s.Waits), slices.Clone(s.Causes), slices.Clone(s.CriticalPath)
	s.Findings, s.NearCritical = slices.Clone(s.Findings), slices.Clone(s.NearCritical)
	for i, curve := range s.NearCritical {
		if curve.TakesOver != nil {
			s.NearCritical[i].TakesOver = new(*curve.TakesOver)
		}
	}
	if s.Teams != nil {
		s.Teams = new(*s.Teams)
		s.Teams.Losses = slices.Clone(s.Teams.Losses)
	}
	if s.Prediction != nil {
		s.Prediction = new(*s.Prediction)
		s.PredictedPath = slices.Clone(s.PredictedPath)
	}
	return &s
}

// rankLists points at a summary's lists of ranks. Their order is part of the stored format: add only at the end.
func rankLists(s *result.Summary) []*[]int {
	lists := []*[]int{&s.Structure.Masters, &s.Structure.Stages}
	hotspots := [][]result.Hotspot{s.Waits, s.Causes, s.CriticalPath}
	if s.Prediction != nil {
		hotspots = append(hotspots, s.PredictedPath)
	}
	for _, spots := range hotspots {
		for i := range spots {
			lists = append(lists, &spots[i].Ranks)
		}
	}
	for i := range s.Findings {
		lists = append(lists, &s.Findings[i].Ranks)
	}
	for _, curve := range s.NearCritical {
		if curve.TakesOver != nil {
			lists = append(lists, &curve.TakesOver.Ranks)
		}
	}
	lists = append(lists, &s.Unrecorded)
	for i := range s.Structure.Groups {
		lists = append(lists, &s.Structure.Groups[i].Ranks)
	}
	if s.Teams != nil {
		for i := range s.Teams.Losses {
			lists = append(lists, &s.Teams.Losses[i].Ranks)
		}
	}
	return lists
}

func (w *pageWriter) putSummary(summary *result.Summary) error {
	summary = detach(summary)
	for i, list := range rankLists(summary) {
		if len(*list) > longList {
			w.put(ownTable, ownKey(ranksPage, i), encodeRanks(*list))
			*list = nil
		}
	}
	text, err := json.Marshal(summary)
	if err != nil {
		return fmt.Errorf("storing the summary: %w", err)
	}
	for at := 0; at < len(text); at += summaryPage {
		w.put(ownTable, ownKey(textPage, at), text[at:min(len(text), at+summaryPage)])
	}
	return w.err
}

// Summary loads the whole summary of a job.
func (s *Store) Summary(id string) (*result.Summary, error) {
	var text []byte
	long := map[uint64][]int{}
	err := s.Tables(id).Pages(ownTable, func(key, page []byte) (err error) {
		switch key[0] {
		case textPage:
			text = append(text, page...)
		case ranksPage:
			if long[binary.BigEndian.Uint64(key[1:])], err = decodeRanks(page); err != nil {
				return s.damaged(id, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	summary := new(result.Summary)
	if err := json.Unmarshal(text, summary); err != nil {
		return nil, s.damaged(id, err)
	}
	for i, list := range rankLists(summary) {
		if ranks, ok := long[uint64(i)]; ok {
			*list = ranks
		}
	}
	return summary, nil
}

func encodeRanks(ranks []int) []byte {
	page, last := make([]byte, 0, len(ranks)), 0
	for _, rank := range ranks {
		page, last = binary.AppendVarint(page, int64(rank-last)), rank
	}
	return page
}

func decodeRanks(page []byte) ([]int, error) {
	ranks, rank := make([]int, 0, len(page)), 0
	for len(page) > 0 {
		step, size := binary.Varint(page)
		if size <= 0 {
			return nil, errors.New("a list of ranks is cut short")
		}
		rank += int(step)
		ranks, page = append(ranks, rank), page[size:]
	}
	return ranks, nil
}
