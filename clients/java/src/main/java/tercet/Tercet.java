package tercet;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import io.grpc.ClientInterceptor;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.MetadataUtils;
import java.util.Optional;

/** API keys and error details for the stubs in {@code tercet.v1}. */
public final class Tercet {
  private Tercet() {}

  /** Returns an interceptor that sends {@code key} with every call. */
  public static ClientInterceptor apiKey(String key) {
    var headers = new Metadata();
    var authorization = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
    headers.put(authorization, "Bearer " + key);
    return MetadataUtils.newAttachHeadersInterceptor(headers);
  }

  /** Finds a detail of a failed call, such as its {@code ErrorInfo} or {@code BadRequest}. */
  public static <T extends Message> Optional<T> detail(
      StatusRuntimeException error, Class<T> type) {
    var status = StatusProto.fromStatusAndTrailers(error.getStatus(), error.getTrailers());
    try {
      for (Any detail : status.getDetailsList()) {
        if (detail.is(type)) {
          return Optional.of(detail.unpack(type));
        }
      }
      return Optional.empty();
    } catch (InvalidProtocolBufferException malformed) {
      throw new IllegalArgumentException("The error's details are malformed.", malformed);
    }
  }
}
