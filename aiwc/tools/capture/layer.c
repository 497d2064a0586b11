/* An OpenCL layer that reports a program's calls to `aiwc run`, and makes the copies that a PLAN message lists.
 * protocol.py describes the messages, and layer.py defines their names as macros when it builds this file. */
#define _GNU_SOURCE
#include "opencl.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t word;
#define W(value) ((word)(uintptr_t)(value))
#define WORDS(...) (word[]){__VA_ARGS__}, sizeof((word[]){__VA_ARGS__}) / sizeof(word)

/* The functions of the next layer, or of the runtime. */
#define DECLARE(index, result, name, ...) static result (*name)(__VA_ARGS__);
CALLED(DECLARE)
INTERCEPTED(DECLARE)

/* The connection. Once it fails, every call passes through. */

enum { UNOPENED = -2, BROKEN = -1 };
static int connection = UNOPENED;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static pthread_mutex_t connection_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t launch_mutex = PTHREAD_MUTEX_INITIALIZER;

static void close_connection(void) {
  if (connection >= 0) close(connection);
  connection = BROKEN;
}

static void open_connection(void) {
  socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(connection, (struct sockaddr *)&address, length)) close_connection();
}

static void reset_after_fork(void) {
  close_connection();
  connection = UNOPENED;
  connection_mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  launch_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static int transfer_bytes(int is_send, void *data, size_t size) {
  while (size && connection >= 0) {
    ssize_t byte_count = is_send ? send(connection, data, size, MSG_NOSIGNAL) : recv(connection, data, size, 0);
    if (byte_count > 0) data = (char *)data + byte_count, size -= byte_count;
    else if (byte_count < 0 && errno == ENOTSOCK) connection = BROKEN; /* The program has reused the descriptor. */
    else if (byte_count == 0 || errno != EINTR) close_connection();
  }
  return connection >= 0;
}

typedef struct {
  word kind, count, size, words[];
} Message;

static void send_message(word kind, const word *words, size_t count, const void *data, size_t size) {
  Message *message = malloc(sizeof(Message) + count * sizeof(word) + size);
  pthread_mutex_lock(&connection_mutex);
  if (connection == UNOPENED) open_connection();
  if (message) {
    *message = (Message){kind, count, size};
    if (count) memcpy(message->words, words, count * sizeof(word));
    if (size) memcpy(message->words + count, data, size);
    transfer_bytes(1, message, sizeof(Message) + count * sizeof(word) + size);
  } else close_connection();
  pthread_mutex_unlock(&connection_mutex);
  free(message);
}

static void send_text(const char *text) { send_message(TEXT, NULL, 0, text, text ? strlen(text) : 0); }

/* Answer QUERY messages until another reply arrives. The caller holds `connection_mutex`, and frees the reply. */
static Message *await_reply(void) {
  for (Message header; transfer_bytes(0, &header, sizeof header);) {
    size_t rest = header.count * sizeof(word) + header.size;
    Message *reply = calloc(1, sizeof header + rest + 1);
    if (!reply || !transfer_bytes(0, reply->words, rest)) return close_connection(), free(reply), NULL;
    *reply = header;
    if (reply->kind != QUERY) return reply;
    for (size_t index = 0; index < reply->count / 3; index++) {
      word *query = reply->words + 3 * index, query_result = 0;
      void *object = (void *)(uintptr_t)query[1];
      if (query[0] == OF_MEMORY) clGetMemObjectInfo(object, query[2], sizeof query_result, &query_result, NULL);
      if (query[0] == OF_IMAGE) clGetImageInfo(object, query[2], sizeof query_result, &query_result, NULL);
      if (query[0] == OF_SAMPLER) clGetSamplerInfo(object, query[2], sizeof query_result, &query_result, NULL);
      reply->words[index] = query_result;
    }
    send_message(QUERY_RESULT, reply->words, reply->count / 3, NULL, 0);
    free(reply);
  }
  return NULL;
}

/* Programs */

/* Return a program's property in memory that the caller frees, or NULL. */
static void *get_program_info(cl_program program, cl_uint name, size_t *size) {
  void *value = clGetProgramInfo(program, name, 0, NULL, size) || !*size ? NULL : malloc(*size);
  if (value && clGetProgramInfo(program, name, *size, value, NULL)) return free(value), NULL;
  return value;
}

static cl_program report_program(cl_program program, int has_source) {
  size_t size = 0;
  char *source = program && has_source ? get_program_info(program, CL_PROGRAM_SOURCE, &size) : NULL;
  if (program) send_message(PROGRAM, WORDS(W(program)), source, source ? strnlen(source, size) : 0);
  free(source);
  return program;
}

static cl_program on_clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                               const size_t *lengths, cl_int *error) {
  return report_program(clCreateProgramWithSource(context, count, strings, lengths, error), 1);
}

static cl_program on_clCreateProgramWithBinary(cl_context context, DEVICES, const size_t *lengths,
                                               const unsigned char **binaries, cl_int *statuses, cl_int *error) {
  cl_program program = clCreateProgramWithBinary(context, num_devices, devices, lengths, binaries, statuses, error);
  if (report_program(program, 0)) send_message(BINARY_IMPORTED, WORDS(W(program)), binaries[0], lengths[0]);
  return program;
}

static cl_int on_clGetProgramInfo(cl_program program, INFO) {
  cl_int status = clGetProgramInfo(program, name, size, value, size_ret);
  if (status || name != CL_PROGRAM_BINARIES || !value) return status;
  unsigned char **binaries = value;
  size_t lengths_size, *lengths = get_program_info(program, CL_PROGRAM_BINARY_SIZES, &lengths_size);
  for (size_t index = 0; lengths && index < lengths_size / sizeof *lengths; index++) {
    if (!binaries[index] || !lengths[index]) continue;
    pthread_mutex_lock(&connection_mutex);
    send_message(BINARY_EXPORTED, WORDS(W(program)), binaries[index], lengths[index]);
    free(await_reply());
    pthread_mutex_unlock(&connection_mutex);
  }
  free(lengths);
  return status;
}

static cl_program on_clCreateProgramWithIL(cl_context context, const void *il, size_t length, cl_int *error) {
  return report_program(clCreateProgramWithIL(context, il, length, error), 0);
}

static cl_program on_clCreateProgramWithBuiltInKernels(cl_context context, DEVICES, const char *names, cl_int *error) {
  return report_program(clCreateProgramWithBuiltInKernels(context, num_devices, devices, names, error), 0);
}

/* Build a PROBE message's source in the context of `program`, and answer with its kernel names. */
static void build_probe(cl_program program, cl_device_id device, const Message *message) {
  const char *options = (const char *)message->words, *source = options + strlen(options) + 1;
  cl_context context = NULL;
  size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof context, &context, NULL);
  cl_program probe = context ? clCreateProgramWithSource(context, 1, &source, NULL, NULL) : NULL;
  int is_built = probe && !clBuildProgram(probe, 1, &device, options, NULL, NULL);
  char *names = is_built ? get_program_info(probe, CL_PROGRAM_KERNEL_NAMES, &size) : NULL;
  send_message(QUERY_RESULT, NULL, 0, names, names ? strnlen(names, size) : 0);
  free(names);
  if (probe) clReleaseProgram(probe);
}

/* Waits for the reply, so that included files are read before the program can change them. */
static void report_build(word kind, cl_program program, DEVICES, const char *options, cl_uint count,
                         const cl_program *headers, const char **names) {
  char directory[PATH_MAX];
  size_t size;
  cl_device_id *program_devices = get_program_info(program, CL_PROGRAM_DEVICES, &size);
  cl_device_id device = num_devices && devices ? devices[0] : program_devices ? program_devices[0] : NULL;
  free(program_devices);
  pthread_mutex_lock(&connection_mutex);
  send_text(getcwd(directory, sizeof directory));
  send_text(options);
  for (cl_uint index = 0; headers && names && index < count; index++)
    send_message(HEADER, WORDS(W(headers[index])), names[index], strlen(names[index]));
  send_message(kind, WORDS(W(program), W(device)), NULL, 0);
  Message *reply;
  while ((reply = await_reply()) && reply->kind == PROBE) build_probe(program, device, reply), free(reply);
  free(reply);
  pthread_mutex_unlock(&connection_mutex);
}

static cl_int report_build_status(cl_program program, cl_int status) {
  send_message(BUILD_STATUS, WORDS(W(program), -status), NULL, 0);
  return status;
}

static cl_int on_clBuildProgram(cl_program program, DEVICES, const char *options, program_callback *notify, void *data) {
  report_build(BUILD, program, num_devices, devices, options, 0, NULL, NULL);
  return report_build_status(program, clBuildProgram(program, num_devices, devices, options, notify, data));
}

static cl_int on_clCompileProgram(cl_program program, DEVICES, const char *options, cl_uint count,
                                  const cl_program *headers, const char **names, program_callback *notify, void *data) {
  report_build(COMPILE, program, num_devices, devices, options, count, headers, names);
  cl_int status = clCompileProgram(program, num_devices, devices, options, count, headers, names, notify, data);
  return report_build_status(program, status);
}

static cl_program on_clLinkProgram(cl_context context, DEVICES, const char *options, cl_uint count,
                                   const cl_program *inputs, program_callback *notify, void *data, cl_int *error) {
  /* The callback may make kernels, so it comes after the report. */
  cl_program program = clLinkProgram(context, num_devices, devices, options, count, inputs, NULL, NULL, error);
  if (program) send_message(LINK, WORDS(W(program)), inputs, count * sizeof *inputs);
  if (program && notify) notify(program, data);
  return program;
}

/* Kernels */

static cl_kernel report_kernel(cl_kernel kernel, cl_kernel original) {
  cl_program program = NULL;
  size_t size = 0;
  if (!kernel || clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size)) return kernel;
  char name[size];
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, name, NULL);
  clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
  send_message(KERNEL, WORDS(W(kernel), W(program), W(original)), name, strnlen(name, size));
  return kernel;
}

static cl_kernel on_clCreateKernel(cl_program program, const char *name, cl_int *error) {
  return report_kernel(clCreateKernel(program, name, error), NULL);
}

static cl_kernel on_clCloneKernel(cl_kernel original, cl_int *error) {
  return report_kernel(clCloneKernel(original, error), original);
}

static cl_int on_clCreateKernelsInProgram(cl_program program, cl_uint capacity, cl_kernel *kernels, cl_uint *count_ret) {
  cl_uint local_storage, *count = count_ret ? count_ret : &local_storage;
  cl_int status = clCreateKernelsInProgram(program, capacity, kernels, count);
  for (cl_uint index = 0; !status && kernels && index < *count; index++) report_kernel(kernels[index], NULL);
  return status;
}

static cl_int on_clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  cl_int status = clSetKernelArg(kernel, index, size, value);
  if (!status) send_message(ARGUMENT, WORDS(W(kernel), index, size, 0), value, value ? size : 0);
  return status;
}

static cl_int on_clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint index, const void *pointer) {
  cl_int status = clSetKernelArgSVMPointer(kernel, index, pointer);
  if (!status) send_message(ARGUMENT, WORDS(W(kernel), index, sizeof pointer, W(pointer)), NULL, 0);
  return status;
}

static void *on_clSVMAlloc(cl_context context, cl_ulong flags, size_t size, cl_uint alignment) {
  void *pointer = clSVMAlloc(context, flags, size, alignment);
  if (pointer) send_message(ALLOCATION, WORDS(W(pointer), size), NULL, 0);
  return pointer;
}

/* Transfers. `flags` are a mapping's or a new object's, and `object` is the memory object's handle. */

#define REPORT(kind, flags, object, succeeded, name, ...)                                                              \
  __auto_type result = name(__VA_ARGS__);                                                                              \
  if (succeeded) send_message(kind, WORDS(flags, W(object)), NULL, 0);                                                         \
  return result
#define ENQUEUE(kind, name, ...) REPORT(kind, 0, memory, !result, name, queue, memory, blocking, __VA_ARGS__, data, wait_count, wait_list, event)
#define MAP(name, ...) REPORT(MAPPING, flags, memory, result, name, queue, memory, blocking, flags, __VA_ARGS__, wait_count, wait_list, event, error)
#define CREATE(name, ...) REPORT(CREATION, flags, result, result, name, context, __VA_ARGS__, data, error)
#define WRITE_ON_DEVICE(name, ...) REPORT(DEVICE_WRITE, 0, destination, !result, name, queue, __VA_ARGS__, wait_count, wait_list, event)
#define BOX_VALUES origin, region, row_pitch, slice_pitch
#define RECTANGLE_VALUES buffer_origin, host_origin, region, buffer_row_pitch, buffer_slice_pitch, host_row_pitch, host_slice_pitch

static cl_int on_clEnqueueReadBuffer(TRANSFER, size_t offset, size_t size, void *data, EVENTS) {
  ENQUEUE(READ, clEnqueueReadBuffer, offset, size);
}
static cl_int on_clEnqueueWriteBuffer(TRANSFER, size_t offset, size_t size, const void *data, EVENTS) {
  ENQUEUE(WRITE, clEnqueueWriteBuffer, offset, size);
}
static cl_int on_clEnqueueReadBufferRect(TRANSFER, RECTANGLE, void *data, EVENTS) {
  ENQUEUE(READ, clEnqueueReadBufferRect, RECTANGLE_VALUES);
}
static cl_int on_clEnqueueWriteBufferRect(TRANSFER, RECTANGLE, const void *data, EVENTS) {
  ENQUEUE(WRITE, clEnqueueWriteBufferRect, RECTANGLE_VALUES);
}
static cl_int on_clEnqueueReadImage(TRANSFER, BOX, void *data, EVENTS) {
  ENQUEUE(READ, clEnqueueReadImage, BOX_VALUES);
}
static cl_int on_clEnqueueWriteImage(TRANSFER, BOX, const void *data, EVENTS) {
  ENQUEUE(WRITE, clEnqueueWriteImage, BOX_VALUES);
}
static void *on_clEnqueueMapBuffer(TRANSFER, cl_ulong flags, size_t offset, size_t size, EVENTS, cl_int *error) {
  MAP(clEnqueueMapBuffer, offset, size);
}
static void *on_clEnqueueMapImage(TRANSFER, cl_ulong flags, const size_t *origin, const size_t *region,
                                  size_t *row_pitch, size_t *slice_pitch, EVENTS, cl_int *error) {
  MAP(clEnqueueMapImage, BOX_VALUES);
}
static cl_int on_clEnqueueFillBuffer(cl_command_queue queue, cl_mem destination, const void *pattern,
                                     size_t pattern_size, size_t offset, size_t size, EVENTS) {
  WRITE_ON_DEVICE(clEnqueueFillBuffer, destination, pattern, pattern_size, offset, size);
}
static cl_int on_clEnqueueCopyBuffer(COPY, size_t source_offset, size_t offset, size_t size, EVENTS) {
  WRITE_ON_DEVICE(clEnqueueCopyBuffer, source, destination, source_offset, offset, size);
}
static cl_int on_clEnqueueCopyBufferRect(COPY, RECTANGLE, EVENTS) {
  WRITE_ON_DEVICE(clEnqueueCopyBufferRect, source, destination, RECTANGLE_VALUES);
}
static cl_int on_clEnqueueCopyImageToBuffer(COPY, const size_t *origin, const size_t *region, size_t offset, EVENTS) {
  WRITE_ON_DEVICE(clEnqueueCopyImageToBuffer, source, destination, origin, region, offset);
}
static cl_mem on_clCreateSubBuffer(cl_mem parent, cl_ulong flags, cl_uint type, const void *region, cl_int *error) {
  cl_mem buffer = clCreateSubBuffer(parent, flags, type, region, error);
  if (buffer) send_message(SUB_BUFFER, WORDS(W(buffer), W(parent)), NULL, 0);
  return buffer;
}
static cl_int on_clReleaseMemObject(cl_mem memory) {
  send_message(RELEASE, WORDS(W(memory)), NULL, 0); /* Before another thread can get the same handle. */
  return clReleaseMemObject(memory);
}
static cl_mem on_clCreateBuffer(cl_context context, cl_ulong flags, size_t size, HOST_DATA) {
  CREATE(clCreateBuffer, flags, size);
}
static cl_mem on_clCreateBufferWithProperties(cl_context context, const cl_ulong *properties, cl_ulong flags,
                                              size_t size, HOST_DATA) {
  CREATE(clCreateBufferWithProperties, properties, flags, size);
}
static cl_mem on_clCreateImage(cl_context context, cl_ulong flags, const cl_image_format *format,
                               const cl_image_desc *description, HOST_DATA) {
  CREATE(clCreateImage, flags, format, description);
}
static cl_mem on_clCreateImageWithProperties(cl_context context, const cl_ulong *properties, cl_ulong flags,
                                             const cl_image_format *format, const cl_image_desc *description, HOST_DATA) {
  CREATE(clCreateImageWithProperties, properties, flags, format, description);
}
static cl_mem on_clCreateImage2D(cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,
                                 size_t height, size_t row_pitch, HOST_DATA) {
  CREATE(clCreateImage2D, flags, format, width, height, row_pitch);
}
static cl_mem on_clCreateImage3D(cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,
                                 size_t height, size_t depth, size_t row_pitch, size_t slice_pitch, HOST_DATA) {
  CREATE(clCreateImage3D, flags, format, width, height, depth, row_pitch, slice_pitch);
}

/* Waiting for the device could deadlock while a user event is unset, or inside an event's callback. It could also
 * deadlock while a callback or a native kernel waits for the launching thread, so every wait has a timeout. */

static atomic_int unset_user_events, pending_callbacks, overdue_copies;
static _Thread_local int callback_depth;

static cl_event on_clCreateUserEvent(cl_context context, cl_int *error) {
  cl_event event = clCreateUserEvent(context, error);
  if (event) unset_user_events++;
  return event;
}

static cl_int on_clSetUserEventStatus(cl_event event, cl_int execution_status) {
  callback_depth++; /* The runtime may call back from here. */
  cl_int status = clSetUserEventStatus(event, execution_status);
  callback_depth--;
  if (!status) unset_user_events--;
  return status;
}

typedef struct {
  event_callback *notify;
  void *data;
} Callback;

static void invoke_callback(cl_event event, cl_int status, void *data) {
  Callback *callback = data;
  callback_depth++;
  callback->notify(event, status, callback->data);
  callback_depth--;
  pending_callbacks--;
  free(callback);
}

static cl_int on_clSetEventCallback(cl_event event, cl_int when, event_callback *notify, void *data) {
  Callback *callback = notify ? malloc(sizeof *callback) : NULL;
  if (!callback) return clSetEventCallback(event, when, notify, data);
  *callback = (Callback){notify, data};
  pending_callbacks++;
  cl_int status = clSetEventCallback(event, when, invoke_callback, callback);
  if (!status) return status;
  pending_callbacks--;
  free(callback);
  return status;
}

/* Launches */

typedef struct {
  word method, object, offset, size;
  size_t region[3];
} CopyCommand;

typedef struct {
  word id, start, size, before, after;
  CopyCommand copies[];
} CopyPlan;

static char *map_arena(const char *path, const CopyPlan *plan, int populate) {
  int file = plan->size ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return MAP_FAILED;
  char *arena = mmap(NULL, plan->size, PROT_READ | PROT_WRITE, MAP_SHARED | (populate ? MAP_POPULATE : 0), file, plan->start);
  close(file);
  return arena;
}

/* Enqueue copies into the arena, one after another. `*last` is the event of the last that was enqueued. */
static cl_int enqueue_copies(cl_command_queue queue, cl_context context, const CopyCommand *copy, size_t count, char *arena,
                       cl_uint wait_count, const cl_event *wait_list, cl_event *last) {
  cl_int status = arena == MAP_FAILED && count ? CL_OUT_OF_HOST_MEMORY : CL_SUCCESS;
  for (*last = NULL; count-- && !status; copy++) {
    cl_mem memory = (cl_mem)(uintptr_t)copy->object;
    cl_event staged = NULL, completion = NULL;
    void *target = arena + copy->offset;
    if (copy->method == FROM_BUFFER) {
      status = clEnqueueReadBuffer(queue, memory, 0, 0, copy->size, target, wait_count, wait_list, &completion);
    } else if (copy->method == FROM_SVM) {
      status = clEnqueueSVMMemcpy(queue, 0, target, memory, copy->size, wait_count, wait_list, &completion);
    } else {
      cl_mem staging_buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, copy->size, NULL, &status);
      if (status) break;
      status = copy->method == FROM_IMAGE
          ? clEnqueueCopyImageToBuffer(queue, memory, staging_buffer, (size_t[3]){0}, copy->region, 0, wait_count, wait_list, &staged)
          : clEnqueueCopyBuffer(queue, memory, staging_buffer, 0, 0, copy->size, wait_count, wait_list, &staged);
      if (!status) status = clEnqueueReadBuffer(queue, staging_buffer, 0, 0, copy->size, target, 1, &staged, &completion);
      if (staged) clReleaseEvent(staged);
      clReleaseMemObject(staging_buffer);
    }
    if (status) break;
    if (*last) clReleaseEvent(*last);
    *last = completion, wait_count = 1, wait_list = last;
  }
  return status;
}

enum { CALLBACK_TIMEOUT_SECONDS = 2, DEVICE_TIMEOUT_SECONDS = 30 };

static double get_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void on_overdue_copy(cl_event last, cl_int outcome, void *data) {
  (void)last, (void)outcome, (void)data;
  overdue_copies--;
}

/* Wait for the copies that end with `last`, and return whether they ended before the timeout. If they did, release
 * `last` and put any error in `*status`. This polls, because clWaitForEvents has no timeout. */
static int wait_for_copies(cl_command_queue queue, cl_event last, cl_int *status) {
  if (!last) return 1;
  clFlush(queue);
  for (double start = get_seconds();;) {
    cl_int state, error = clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (error || state <= CL_COMPLETE) {
      if (!*status) *status = error ? error : state;
      clReleaseEvent(last);
      return 1;
    }
    double elapsed = get_seconds() - start;
    if (elapsed > (pending_callbacks ? CALLBACK_TIMEOUT_SECONDS : DEVICE_TIMEOUT_SECONDS)) break;
    usleep(elapsed < 0.1 ? 1 + elapsed * 5e4 : 5000);
  }
  overdue_copies++;
  if (clSetEventCallback(last, CL_COMPLETE, on_overdue_copy, NULL)) overdue_copies--;
  return 0;
}

typedef struct {
  word id, size;
  char *arena;
  cl_int status;
  cl_event start_event;
} DeferredLaunch;

static void complete_deferred_launch(cl_event last, cl_int outcome, void *data) {
  DeferredLaunch *deferred = data;
  pthread_mutex_lock(&connection_mutex);
  send_message(DELIVERED, WORDS(deferred->id, -(deferred->status ? deferred->status : outcome)), NULL, 0);
  free(await_reply());
  pthread_mutex_unlock(&connection_mutex);
  munmap(deferred->arena, deferred->size);
  clSetUserEventStatus(deferred->start_event, outcome);
  clReleaseEvent(deferred->start_event);
  clReleaseEvent(last);
  free(deferred);
}

static void flush_event_queues(cl_uint wait_count, const cl_event *wait_list) {
  for (cl_uint index = 0; wait_list && index < wait_count; index++) {
    cl_command_queue queue = NULL;
    clGetEventInfo(wait_list[index], CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL);
    if (queue) clFlush(queue);
  }
}

static cl_int on_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                        const size_t *offset, const size_t *global, const size_t *local, EVENTS) {
#define LAUNCH_AFTER(...) clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, __VA_ARGS__)
  cl_context context;
  if (!global || dimensions < 1 || dimensions > 3 ||
      clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL))
    return LAUNCH_AFTER(wait_count, wait_list, event);

  int may_wait = !callback_depth && !unset_user_events && !overdue_copies;
  if (may_wait) pthread_mutex_lock(&launch_mutex);
  word words[2 + 3 * 3] = {W(kernel), may_wait}, *sizes = words + 2;
  for (cl_uint index = 0; index < dimensions; index++)
    *sizes++ = global[index], *sizes++ = local ? local[index] : 0, *sizes++ = offset ? offset[index] : 0;
  pthread_mutex_lock(&connection_mutex);
  send_message(LAUNCH, words, sizes - words, NULL, 0);
  Message *reply = await_reply();
  pthread_mutex_unlock(&connection_mutex);

  cl_int status;
  if (reply) {
    CopyPlan *plan = (CopyPlan *)reply->words;
    char *arena = map_arena((char *)(reply->words + reply->count), plan, may_wait);
    cl_event last, local_storage = NULL;
    cl_int copied = enqueue_copies(queue, context, plan->copies, plan->before, arena, wait_count, wait_list, &last);
    int is_pending = 0;
    if (may_wait) flush_event_queues(wait_count, wait_list);
    if (!last || (may_wait && wait_for_copies(queue, last, &copied))) {
      send_message(COPIED, WORDS(plan->id, -copied), NULL, 0);
      cl_event *launched = event || !plan->after ? event : &local_storage;
      status = LAUNCH_AFTER(wait_count, wait_list, launched);
      if (!status && plan->after) {
        copied = enqueue_copies(queue, context, plan->copies + plan->before, plan->after, arena, 1, launched, &last);
        if ((is_pending = !wait_for_copies(queue, last, &copied))) clReleaseEvent(last);
      }
      if (local_storage) clReleaseEvent(local_storage);
      if (arena != MAP_FAILED && !is_pending) munmap(arena, plan->size);
    } else {
      /* The kernel waits on a user event, which is set once the copies are reported. */
      DeferredLaunch *deferred = malloc(sizeof *deferred);
      *deferred = (DeferredLaunch){plan->id, plan->size, arena, copied, clCreateUserEvent(context, NULL)};
      status = LAUNCH_AFTER(1, &deferred->start_event, event);
      clSetEventCallback(last, CL_COMPLETE, complete_deferred_launch, deferred);
      if (plan->after) copied = CL_INVALID_VALUE; /* The copies after the launch were not made. */
    }
    send_message(ENQUEUED, WORDS(plan->id, -status, -copied, is_pending), NULL, 0);
  } else {
    status = LAUNCH_AFTER(wait_count, wait_list, event);
  }
  if (may_wait) pthread_mutex_unlock(&launch_mutex);
  free(reply);
  return status;
}

static cl_int on_clEnqueueTask(cl_command_queue queue, cl_kernel kernel, EVENTS) {
  return on_clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, &(size_t){1}, wait_count, wait_list, event);
}

/* cl_khr_command_buffer. A program gets these functions by address, and each platform has its own. Each distinct
 * address is stored in a slot, and each slot has a wrapper. */

typedef void *create_function(cl_uint, const cl_command_queue *, const cl_ulong *, cl_int *);
typedef cl_int record_function(void *, cl_command_queue, const cl_ulong *, cl_kernel, cl_uint, const size_t *,
                               const size_t *, const size_t *, cl_uint, const cl_uint *, cl_uint *, void **);
typedef cl_int enqueue_function(cl_uint, cl_command_queue *, void *, EVENTS);

enum { CREATE_INDEX, RECORD_INDEX, ENQUEUE_INDEX, EXTENSION_FUNCTION_COUNT, SLOT_COUNT = 4 };
static void *_Atomic extension_functions[SLOT_COUNT][EXTENSION_FUNCTION_COUNT];

static void report_command(void *buffer, cl_kernel kernel, cl_uint dimensions, const size_t *global) {
  word work_items = 1;
  for (cl_uint index = 0; global && index < dimensions; index++) work_items *= global[index];
  send_message(COMMAND_RECORDED, WORDS(W(buffer), W(kernel), work_items), NULL, 0);
}

#define DEFINE_WRAPPERS(slot)                                                                                          \
  static void *create_buffer_##slot(cl_uint count, const cl_command_queue *queues, const cl_ulong *properties,         \
                                    cl_int *error) {                                                                   \
    void *buffer = ((create_function *)extension_functions[slot][CREATE_INDEX])(count, queues, properties, error);     \
    if (buffer) send_message(COMMAND_BUFFER_CREATED, WORDS(W(buffer)), NULL, 0);                                               \
    return buffer;                                                                                                     \
  }                                                                                                                    \
  static cl_int record_kernel_##slot(void *buffer, cl_command_queue queue, const cl_ulong *properties,                 \
                                     cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global, \
                                     const size_t *local, cl_uint wait_count, const cl_uint *wait_list, cl_uint *point,     \
                                     void **handle) {                                                                  \
    cl_int status = ((record_function *)extension_functions[slot][RECORD_INDEX])(                                      \
        buffer, queue, properties, kernel, dimensions, offset, global, local, wait_count, wait_list, point, handle);        \
    if (!status) report_command(buffer, kernel, dimensions, global);                                                   \
    return status;                                                                                                     \
  }                                                                                                                    \
  static cl_int enqueue_buffer_##slot(cl_uint count, cl_command_queue *queues, void *buffer, EVENTS) {                 \
    enqueue_function *enqueue = extension_functions[slot][ENQUEUE_INDEX];                                              \
    cl_int status = enqueue(count, queues, buffer, wait_count, wait_list, event);                                           \
    if (!status) send_message(COMMAND_BUFFER_ENQUEUED, WORDS(W(buffer)), NULL, 0);                                             \
    return status;                                                                                                     \
  }
#define WRAPPERS(slot) {create_buffer_##slot, record_kernel_##slot, enqueue_buffer_##slot}
DEFINE_WRAPPERS(0)
DEFINE_WRAPPERS(1)
DEFINE_WRAPPERS(2)
DEFINE_WRAPPERS(3)

static void *on_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
  static const char *names[] = {"clCreateCommandBufferKHR", "clCommandNDRangeKernelKHR", "clEnqueueCommandBufferKHR"};
  static void *wrappers[SLOT_COUNT][EXTENSION_FUNCTION_COUNT] = {WRAPPERS(0), WRAPPERS(1), WRAPPERS(2), WRAPPERS(3)};
  void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
  for (int index = 0; function && index < EXTENSION_FUNCTION_COUNT; index++)
    for (int slot = 0; !strcmp(name, names[index]) && slot < SLOT_COUNT; slot++) {
      void *stored = NULL;
      if (atomic_compare_exchange_strong(&extension_functions[slot][index], &stored, function) || stored == function)
        return wrappers[slot][index];
    }
  return function;
}

/* Entry points for the ICD loader */

cl_int clGetLayerInfo(INFO) {
  if (name != CL_LAYER_API_VERSION || (value && size < sizeof(cl_uint))) return CL_INVALID_VALUE;
  if (value) *(cl_uint *)value = CL_LAYER_API_VERSION_100;
  if (size_ret) *size_ret = sizeof(cl_uint);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, void *const *next, cl_uint *count_ret, void *const **table_ret) {
  static void *table[DISPATCH_ENTRIES];
  const char *name = getenv("AIWC_CAPTURE_SOCKET");
  if (!name || count < DISPATCH_ENTRIES) return CL_INVALID_VALUE;
  *count_ret = DISPATCH_ENTRIES;
  *table_ret = table;
  if (table[0]) return CL_SUCCESS; /* A process may hold two loaders, such as the system's and PyOpenCL's. */

  memcpy(table, next, sizeof table);
#define BIND(index, result, name, ...) name = next[index];
#define INTERCEPT(index, result, name, ...) table[index] = (result(*)(__VA_ARGS__)){on_##name};
  CALLED(BIND)
  INTERCEPTED(BIND)
  INTERCEPTED(INTERCEPT)
  strncpy(address.sun_path + 1, name, sizeof address.sun_path - 2);
  pthread_atfork(NULL, NULL, reset_after_fork);
  open_connection();
  return CL_SUCCESS;
}

/* ocl-icd 2.3.5, which PyOpenCL's wheel has, takes only a layer that has these two. */

cl_int clInitLayerWithProperties(cl_uint count, void *const *next, cl_uint *count_ret, void *const **table_ret,
                                 const cl_ulong *properties) {
  (void)properties;
  return clInitLayer(count, next, count_ret, table_ret);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
