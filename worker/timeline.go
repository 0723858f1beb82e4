package worker

import "longpole/internal/timeline"

func init() { answerers[timeline.Question] = new(timeline.Answerer).Answer }
