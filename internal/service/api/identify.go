package api

import "longpole/internal/job"

// Identifier returns a function that tells whose a token is, for another listener that is to let in
// the same users as this server. o must be what Listen was given.
func (s *Server) Identifier(o Options) (func(token string) (who job.Principal, known bool), error) {
	g, err := newGate(o, false, s.ownToken)
	if err != nil {
		return nil, err
	}
	return func(token string) (job.Principal, bool) {
		if g.open {
			return admin, true
		}
		return g.keys.holder(token)
	}, nil
}
