package scram

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/sql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func logIn(v Verifier, c *Client) (Keys, error) {
	s := NewServer(v)
	message, err := s.Challenge(Mechanism, c.First())
	if err == nil {
		message, err = c.Prove(message)
	}
	if err != nil {
		return Keys{}, err
	}
	message, keys, err := s.Verify(message)
	if err != nil {
		return Keys{}, err
	}
	return keys, c.Confirm(message)
}

func TestRevealedKeysLogInWithoutThePassword(t *testing.T) {
	v, _, err := NewVerifier("secret")
	require.NoError(t, err)
	keys, err := logIn(v, NewClient("secret", Keys{}))
	require.NoError(t, err)
	_, err = logIn(v, NewClient("", keys))
	require.NoError(t, err)

	resalted, _, err := NewVerifier("secret")
	require.NoError(t, err)
	_, err = logIn(resalted, NewClient("", keys))
	require.ErrorIs(t, err, ErrProof)
	_, err = logIn(v, NewClient("wrong", Keys{}))
	require.ErrorIs(t, err, ErrProof)
	_, err = logIn(Decoy([]byte("seed"), "ann"), NewClient("", Keys{}))
	require.ErrorIs(t, err, ErrProof)
	_, err = logIn(v, NewClient("", Keys{client: keys.client, server: keys.client}))
	require.ErrorContains(t, err, "signature")
}

func TestPasswordsArePreparedAsByPostgreSQL(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Postgres(t))
	_, err := conn.Exec(t.Context(), "CREATE ROLE ann")
	require.NoError(t, err)
	for _, password := range []string{
		"plain", "a b,=c", "tab\there", "sécret", "se\u0301cret", "\ufb01\u2168", "no\u00a0break", "soft\u00adhyphen", "\u00ad", "zero\u200bwidth",
		"\ufb01\u0007", "\ufb01\U0001f600", "\u0627\ufb01", "\u0627\u00a0\u0628", "\u0627\u00a01", "\ufb01\ue000", "\u2764\ufe0f", "\u1100\u1161",
	} {
		_, err := conn.Exec(t.Context(), "ALTER ROLE ann PASSWORD "+sql.QuoteLiteral(password))
		require.NoError(t, err)
		var stored string
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT rolpassword FROM pg_authid WHERE rolname = 'ann'").Scan(&stored))
		v, ok := ParseVerifier(stored)
		require.True(t, ok)
		require.Equal(t, stored, v.String())
		if _, err = logIn(v, NewClient(password, Keys{})); err != nil {
			t.Errorf("%+q: %v", password, err)
		}
	}
}

// Without the keys, no pair of messages logs in, whatever is stored.
func FuzzServer(f *testing.F) {
	v, _, err := NewVerifier("secret")
	require.NoError(f, err)
	proof := ",p=" + b64.EncodeToString(make([]byte, 32))
	f.Add(v.String(), "n,,n=,r=abc", proof)
	f.Add("SCRAM-SHA-256$1:AA==$AA==:AA==", "y,,n=ann,r=", ",x=1"+proof)
	f.Add("md5abc", "p=tls-server-end-point,,n=,r=abc", "")
	f.Fuzz(func(t *testing.T, stored, first, final string) {
		v, _ := ParseVerifier(stored)
		s := NewServer(v)
		if _, err := s.Challenge(Mechanism, first); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
			return
		}
		for _, message := range []string{final, "c=" + b64.EncodeToString([]byte(s.bound)) + ",r=" + s.nonce + final} {
			_, keys, err := s.Verify(message)
			require.Error(t, err)
			require.Zero(t, keys)
		}
	})
}

// Without the verifier, no server is believed.
func FuzzClient(f *testing.F) {
	_, keys, err := NewVerifier("secret")
	require.NoError(f, err)
	f.Add("x,s=AAAA,i=4096", "v=AAAA")
	f.Add(",s=,i=-1", "")
	f.Fuzz(func(t *testing.T, challenge, final string) {
		c := NewClient("", keys)
		if _, err := c.Prove("r=" + c.nonce + challenge); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
		}
		require.Error(t, c.Confirm(final))
	})
}

func TestBindingCannotBeStripped(t *testing.T) {
	s := &Server{Binding: []byte("hash")}
	for first, mechanism := range map[string]string{"y,,n=,r=a": Mechanism, "n,,n=,r=a": boundMechanism, "p=tls-server-end-point,,n=,r=a": Mechanism} {
		_, err := s.Challenge(mechanism, first)
		require.ErrorIs(t, err, ErrMalformed, first)
	}
}
