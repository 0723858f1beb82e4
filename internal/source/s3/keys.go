package s3

import (
	"errors"
	"net/http"
	"net/url"
	"os/exec"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// keyChain takes the keys of the first provider that has any. The library's own chain hides a provider's
// failure and goes on without keys, so that S3's refusal reads as if the keys were wrong.
type keyChain struct {
	providers []credentials.Provider
	current   credentials.Provider
}

func newKeys(instanceRole bool) *credentials.Credentials {
	chain := &keyChain{providers: []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}}
	if instanceRole {
		chain.providers = append(chain.providers, &credentials.IAM{})
	}
	return credentials.New(chain)
}

func (c *keyChain) IsExpired() bool { return c.current == nil || c.current.IsExpired() }

func (c *keyChain) Retrieve() (credentials.Value, error) { return c.RetrieveWithCredContext(nil) }

func (c *keyChain) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	var failure error
	for _, provider := range c.providers {
		keys, err := provider.RetrieveWithCredContext(cc)
		if err == nil && keys.AccessKeyID+keys.SecretAccessKey != "" {
			c.current = provider
			return keys, nil
		}
		// A credentials file that is missing, or lacks the profile, gives an error too, but is no failure.
		_, isService := provider.(*credentials.IAM)
		if isService || provider == c.current || errors.As(err, new(*exec.ExitError)) || errors.As(err, new(*url.Error)) {
			failure = errors.Join(failure, err)
		}
	}
	if failure != nil {
		// The library repeats a request that fails with this code, and the status marks it as passing for the job.
		return credentials.Value{}, minio.ErrorResponse{
			Code: "RequestError", StatusCode: http.StatusServiceUnavailable, Message: "the provider of its keys gave none: " + failure.Error(),
		}
	}
	return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
}
