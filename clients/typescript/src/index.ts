/** The TypeScript client for Tercet: generated messages, and one call that opens a service. */

import type { DescService } from "@bufbuild/protobuf";
import { type Client, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport, type GrpcTransportOptions } from "@connectrpc/connect-node";

export { Code, ConnectError } from "@connectrpc/connect";
export { BadRequestSchema, ErrorInfoSchema } from "./generated/error_details_pb.js";
export * from "./generated/tercet/v1/chat_pb.js";
export * from "./generated/tercet/v1/common_pb.js";
export * from "./generated/tercet/v1/inference_pb.js";
export * from "./generated/tercet/v1/metrics_pb.js";
export * from "./generated/tercet/v1/parser_pb.js";
export * from "./generated/tercet/v1/tokenizer_pb.js";

export interface ConnectOptions extends Omit<GrpcTransportOptions, "baseUrl"> {
  /** Sent with every call. */
  apiKey?: string;
}

/** Opens `service` at `baseUrl`, such as "http://localhost:50051". Use https for TLS. */
export function connect<Service extends DescService>(
  service: Service,
  baseUrl: string,
  { apiKey, interceptors = [], ...options }: ConnectOptions = {},
): Client<Service> {
  const authorize: Interceptor = (next) => (request) => {
    if (apiKey) request.header.set("authorization", `Bearer ${apiKey}`);
    return next(request);
  };
  return createClient(
    service,
    createGrpcTransport({ ...options, baseUrl, interceptors: [authorize, ...interceptors] }),
  );
}
