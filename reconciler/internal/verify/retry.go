package verify

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// transient says whether err is a failure that asking the API server again may mend.
func transient(err error) bool {
	return err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) &&
		!apierrors.IsBadRequest(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsRequestEntityTooLargeError(err)
}

// persist calls try until its result is not transient, or ctx ends. An outage
// of the API server so delays a verification, but does not decide it.
func persist(ctx context.Context, try func() error) error {
	for wait := 100 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		err := try()
		if !transient(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait):
		}
	}
}
