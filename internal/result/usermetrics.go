package result

// UserMetrics holds the results of a metrics file, in the file's order.
type UserMetrics struct {
	Metrics []UserMetric `json:"metrics,omitempty"`
	Alerts  []UserAlert  `json:"alerts,omitempty"`
}

// UserDefinition describes a metric or an alert of a metrics file.
type UserDefinition struct {
	Name string `json:"name"`
	// Description is the comment above the definition.
	Description string `json:"description,omitempty"`
	Expression  string `json:"expression"`
	// Unit is "s", "B", "B/s" or empty.
	Unit string `json:"unit,omitempty"`
	// Per says what a step is. It is empty if the values are not by step.
	Per string `json:"per,omitempty"`
	// Slice is the length of a step in seconds, if steps are slices of time. Step 0 begins at time 0.
	Slice  float64 `json:"slice,omitempty"`
	ByRank bool    `json:"by_rank,omitempty"`
}

// UserMetric sums up the values of a user's metric: one in all, or one for each step, rank or both.
type UserMetric struct {
	UserDefinition
	// Count is the number of values. If it is 0, all that follows is absent.
	Count int64 `json:"count"`
	// Value is the one value, or the mean of all.
	Value   *float64   `json:"value,omitempty"`
	Lowest  *UserValue `json:"lowest,omitempty"`
	Highest *UserValue `json:"highest,omitempty"`
	// Steps and Ranks ascend. Where there are too many, a point pools neighbours.
	Steps []UserPoint `json:"steps,omitempty"`
	Ranks []UserPoint `json:"ranks,omitempty"`
}

// UserValue is one value, with the step and the rank if it has them.
type UserValue struct {
	Step  *int64  `json:"step,omitempty"`
	Rank  *int64  `json:"rank,omitempty"`
	Value float64 `json:"value"`
}

// UserPoint sums up the values at the steps, or the ranks, from First to Last. Value is their mean.
type UserPoint struct {
	First int64   `json:"first"`
	Last  int64   `json:"last"`
	Value float64 `json:"value"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
}

// UserAlert says where a user's condition held.
type UserAlert struct {
	UserDefinition
	// Checked counts the places at which the condition could be tested, and Fired those at which it held.
	Checked int64 `json:"checked"`
	Fired   int64 `json:"fired"`
	// Cases are the first few that fired, and Latest the last. The value is that of the side of a comparison that varies, or else 1.
	Cases  []UserValue `json:"cases,omitempty"`
	Latest *UserValue  `json:"latest,omitempty"`
}
