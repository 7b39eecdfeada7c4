package kerberos

import "github.com/jcmturner/gokrb5/v8/client"

// Client returns a new gokrb5 client for the login, for a library that takes one. The caller destroys it.
func (l *Login) Client() (*client.Client, error) {
	c, err := loadConfig()
	if err != nil {
		return nil, err
	}
	return l.open(c)
}
