package archive

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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

func TestLogOfAFolderThatWasSetBackIsNotTakenAsArchived(t *testing.T) {
	const file = "000000010000000000000002"
	a, err := Open(t.TempDir())
	require.NoError(t, err)
	ship := func(log string) error {
		dir := t.TempDir()
		for name, content := range map[string]string{"global/pg_control": "systemid", "pg_wal/" + file: log, statusFolder + "/" + file + ".ready": ""} {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		return shipper{Archive: a, name: "home", dir: dir}.shipReady(t.Context())
	}
	require.NoError(t, ship("one commit"))
	require.NoError(t, ship("one commit"))
	require.ErrorContains(t, ship("another"), "name a new archive")
}
