package result

import "longpole/internal/trace"

const shiftTable = "shifts"

type shiftRow struct {
	Rank int64
	trace.Shift
}

// WriteShifts stores the correction of each rank's clock.
func WriteShifts(w PageWriter, byRank []trace.Shift) error {
	rows := NewRowWriter[shiftRow](w, shiftTable)
	for rank, shift := range byRank {
		rows.Add(shiftRow{int64(rank), shift})
	}
	return rows.Close()
}

// ReadShifts loads what trace.Shifted needs to read a job's trace as the job did. It is nil if no clock was moved.
func ReadShifts(r PageReader) ([]trace.Shift, error) {
	var byRank []trace.Shift
	err := ReadRows(r, shiftTable, func(row shiftRow) error {
		byRank = append(byRank, row.Shift)
		return nil
	})
	return byRank, err
}
