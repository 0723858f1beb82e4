package result

// GivenName is the job's name, or empty. A service's job of the first release has it only in its ticket.
func (s *Summary) GivenName() string {
	if s.Name == "" && s.Ticket != nil {
		return s.Ticket.Name
	}
	return s.Name
}
