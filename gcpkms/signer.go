package gcpkms

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	kms "cloud.google.com/go/kms/apiv1"
	"cloud.google.com/go/kms/apiv1/kmspb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tollbar/tollbar/internal/state/signing"
)

const maxTries = 4

var errCorrupt = errors.New("a checksum or the key's name did not survive the trip")

type signer struct {
	client *kms.KeyManagementClient
	name   string
	public crypto.PublicKey
}

func open(ctx context.Context, uri string, generate bool) (signing.Signer, error) {
	if generate {
		return nil, errors.New("make the key with `gcloud kms keys create`, and leave out --generate")
	}
	name, options, err := parse(uri)
	if err != nil {
		return nil, err
	}
	// The client refreshes its credentials with this context for as long as it lives.
	client, err := kms.NewKeyManagementClient(context.WithoutCancel(ctx), options...)
	if err != nil {
		return nil, err
	}
	client.CallOptions = new(kms.KeyManagementCallOptions) // retry bounds all the tries
	s := &signer{client: client, name: name}
	if err := retry(ctx, func() error { return s.fetchPublic(ctx) }); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return s, nil
}

func (s *signer) fetchPublic(ctx context.Context) error {
	reply, err := s.client.GetPublicKey(ctx, &kmspb.GetPublicKeyRequest{Name: s.name})
	if err != nil {
		return err
	}
	block, _ := pem.Decode([]byte(reply.Pem))
	if block == nil || reply.Name != s.name || !matches([]byte(reply.Pem), reply.PemCrc32C) {
		return errCorrupt
	}
	if a := reply.Algorithm; a != kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256 &&
		a != kmspb.CryptoKeyVersion_EC_SIGN_ED25519 {
		return fmt.Errorf("the key's algorithm is %v; use EC_SIGN_P256_SHA256 or EC_SIGN_ED25519", a)
	}
	s.public, err = signing.ParsePublic(block.Bytes)
	return err
}

func (s *signer) Public() crypto.PublicKey { return s.public }
func (s *signer) Close() error             { return s.client.Close() }

func (s *signer) Sign(ctx context.Context, message []byte) (signature []byte, err error) {
	request := &kmspb.AsymmetricSignRequest{Name: s.name}
	_, signsWhole := s.public.(ed25519.PublicKey)
	if signsWhole {
		request.Data, request.DataCrc32C = message, checksum(message)
	} else {
		digest := sha256.Sum256(message)
		request.Digest, request.DigestCrc32C = &kmspb.Digest{Digest: &kmspb.Digest_Sha256{Sha256: digest[:]}},
			checksum(digest[:])
	}
	err = retry(ctx, func() error {
		reply, err := s.client.AsymmetricSign(ctx, request)
		if err != nil {
			return err
		}
		arrived := signsWhole && reply.VerifiedDataCrc32C || !signsWhole && reply.VerifiedDigestCrc32C
		if !arrived || reply.Name != s.name || !matches(reply.Signature, reply.SignatureCrc32C) {
			return errCorrupt
		}
		signature = reply.Signature
		return nil
	})
	return signature, err
}

func checksum(data []byte) *wrapperspb.Int64Value {
	return wrapperspb.Int64(int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
}

func matches(data []byte, sum *wrapperspb.Int64Value) bool {
	return sum != nil && sum.Value == checksum(data).Value
}

// retry tries again after corruption, a spent quota or a short outage.
func retry(ctx context.Context, try func() error) error {
	backoff := gax.Backoff{Initial: 200 * time.Millisecond, Multiplier: 3, Max: 2 * time.Second}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil {
			return nil
		}
		code := status.Code(err)
		mayPass := errors.Is(err, errCorrupt) || code == codes.ResourceExhausted || code == codes.Unavailable
		if !mayPass || tries == maxTries || gax.Sleep(ctx, backoff.Pause()) != nil {
			return fmt.Errorf("from Cloud KMS, on try %d: %w", tries, err)
		}
	}
}
