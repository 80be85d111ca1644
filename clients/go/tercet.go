// Package tercet connects to Tercet's services and reads their errors.
// The messages and stubs are in [tercet/tercetv1].
package tercet

import (
	"context"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// Dial opens a connection to one service, such as "localhost:50051".
// It is in plain text unless an option gives transport credentials.
func Dial(target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	plainText := grpc.WithTransportCredentials(insecure.NewCredentials())
	return grpc.NewClient(target, append([]grpc.DialOption{plainText}, options...)...)
}

// WithAPIKey sends key with every call. An empty key sends nothing.
func WithAPIKey(key string) grpc.DialOption {
	if key == "" {
		return grpc.EmptyDialOption{}
	}
	return grpc.WithPerRPCCredentials(apiKey(key))
}

type apiKey string

func (key apiKey) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(key)}, nil
}

func (apiKey) RequireTransportSecurity() bool { return false }

// Details is what a server says about a failure, besides its code and message.
type Details struct {
	Reason   string            // A stable name, such as "LIMIT_EXCEEDED".
	Field    string            // The request field at fault, if there is one.
	Metadata map[string]string // The numbers and names in the message.
}

// DetailsOf reads the details of a failed call. They are empty if the server sent none.
func DetailsOf(err error) Details {
	var details Details
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			details.Reason, details.Metadata = detail.Reason, detail.Metadata
		case *errdetails.BadRequest:
			for _, violation := range detail.FieldViolations {
				details.Field = violation.Field
			}
		}
	}
	return details
}
