package archive

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// A base backup ends so if pg_basebackup is killed.
func TestBucketTakesNoPartOfContentThatIsCutShort(t *testing.T) {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Query().Has("uploads") {
			_, _ = io.WriteString(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
		} else {
			http.Error(w, "nothing is to be stored", http.StatusForbidden)
		}
	}))
	defer s3.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	a, err := Open("s3://backups?region=test&endpoint=" + s3.URL)
	require.NoError(t, err)

	// It is too large for one request.
	content := io.MultiReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 33<<20), iotest.ErrReader(io.ErrUnexpectedEOF))
	require.ErrorIs(t, a.Put(t.Context(), "base", content), io.ErrUnexpectedEOF)
}
