package sla

// BrokenBy reports whether a job that the SLA covers is over its limit.
func (s *SLA) BrokenBy(j *Job) bool {
	valueMs, limitMs, _ := s.measure(j)
	return valueMs > limitMs
}
