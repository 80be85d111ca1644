# FLAVOR chooses what the image can run:
#   light  tokenizer, parser and gateway, with no ONNX Runtime
#   full   everything, on the CPU
#   cuda   everything, with NVIDIA's libraries

FROM python:3.11-slim AS build
ARG FLAVOR=full
WORKDIR /src
# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml deploy/requirements.py ./
RUN python -m venv /opt/tercet \
    && python requirements.py "$FLAVOR" > requirements.txt \
    && /opt/tercet/bin/pip install --no-cache-dir -r requirements.txt
COPY README.md LICENSE ./
COPY services services
COPY clients/python/tercet clients/python/tercet
RUN /opt/tercet/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home tercet && install -d -o tercet /models
COPY --from=build /opt/tercet /opt/tercet
ENV PATH=/opt/tercet/bin:$PATH \
    HF_HOME=/models/huggingface \
    TERCET_CACHE_DIR=/models/tercet \
    TERCET_HOST=0.0.0.0
USER 10001
VOLUME /models
EXPOSE 8000 50051
ENTRYPOINT ["tercet"]
CMD ["serve"]
