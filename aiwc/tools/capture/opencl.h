/* The part of OpenCL's interface that the layer uses. No wheel ships cl_icd.h, so a test compares this with it. */
#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_context *cl_context;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_event *cl_event;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_program *cl_program;
typedef struct _cl_sampler *cl_sampler;
typedef struct _cl_image_desc cl_image_desc;
typedef struct _cl_image_format cl_image_format;
typedef void program_callback(cl_program, void *);
typedef void event_callback(cl_event, cl_int, void *);

#define CL_SUCCESS 0
#define CL_OUT_OF_HOST_MEMORY -6
#define CL_INVALID_VALUE -30
#define CL_COMPLETE 0x0
#define CL_MEM_READ_WRITE (1 << 0)
#define CL_QUEUE_CONTEXT 0x1090
#define CL_PROGRAM_CONTEXT 0x1161
#define CL_PROGRAM_DEVICES 0x1163
#define CL_PROGRAM_SOURCE 0x1164
#define CL_PROGRAM_BINARY_SIZES 0x1165
#define CL_PROGRAM_BINARIES 0x1166
#define CL_PROGRAM_KERNEL_NAMES 0x1168
#define CL_KERNEL_FUNCTION_NAME 0x1190
#define CL_KERNEL_PROGRAM 0x1194
#define CL_EVENT_COMMAND_QUEUE 0x11D0
#define CL_EVENT_COMMAND_EXECUTION_STATUS 0x11D3
#define CL_LAYER_API_VERSION 0x4240
#define CL_LAYER_API_VERSION_100 100

#define DISPATCH_ENTRIES 149

#define INFO cl_uint name, size_t size, void *value, size_t *size_ret
#define EVENTS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define DEVICES cl_uint num_devices, const cl_device_id *devices
#define TRANSFER cl_command_queue queue, cl_mem memory, cl_uint blocking
#define COPY cl_command_queue queue, cl_mem source, cl_mem destination
#define BOX const size_t *origin, const size_t *region, size_t row_pitch, size_t slice_pitch
#define RECTANGLE const size_t *buffer_origin, const size_t *host_origin, const size_t *region, size_t buffer_row_pitch, \
                  size_t buffer_slice_pitch, size_t host_row_pitch, size_t host_slice_pitch
#define HOST_DATA void *data, cl_int *error

/* Each row is a function's index in the dispatch table, its result, its name and its parameters. */
#define CALLED(ROW)                                                                                                    \
  ROW(12, cl_int, clGetCommandQueueInfo, cl_command_queue, INFO)                                                       \
  ROW(20, cl_int, clGetMemObjectInfo, cl_mem, INFO)                                                                    \
  ROW(21, cl_int, clGetImageInfo, cl_mem, INFO)                                                                        \
  ROW(25, cl_int, clGetSamplerInfo, cl_sampler, INFO)                                                                  \
  ROW(29, cl_int, clReleaseProgram, cl_program)                                                                        \
  ROW(39, cl_int, clGetKernelInfo, cl_kernel, INFO)                                                                    \
  ROW(42, cl_int, clGetEventInfo, cl_event, INFO)                                                                      \
  ROW(44, cl_int, clReleaseEvent, cl_event)                                                                            \
  ROW(46, cl_int, clFlush, cl_command_queue)                                                                           \
  ROW(129, cl_int, clEnqueueSVMMemcpy, cl_command_queue, cl_uint, void *, const void *, size_t, EVENTS)

#define INTERCEPTED(ROW)                                                                                               \
  ROW(14, cl_mem, clCreateBuffer, cl_context context, cl_ulong flags, size_t size, HOST_DATA)                          \
  ROW(15, cl_mem, clCreateImage2D, cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,    \
      size_t height, size_t row_pitch, HOST_DATA)                                                                      \
  ROW(16, cl_mem, clCreateImage3D, cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,    \
      size_t height, size_t depth, size_t row_pitch, size_t slice_pitch, HOST_DATA)                                    \
  ROW(18, cl_int, clReleaseMemObject, cl_mem)                                                                          \
  ROW(26, cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **, const size_t *, cl_int *)         \
  ROW(27, cl_program, clCreateProgramWithBinary, cl_context, DEVICES, const size_t *, const unsigned char **,          \
      cl_int *, cl_int *)                                                                                              \
  ROW(30, cl_int, clBuildProgram, cl_program, DEVICES, const char *, program_callback *, void *)                       \
  ROW(32, cl_int, clGetProgramInfo, cl_program, INFO)                                                                  \
  ROW(34, cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)                                               \
  ROW(35, cl_int, clCreateKernelsInProgram, cl_program, cl_uint, cl_kernel *, cl_uint *)                               \
  ROW(38, cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *)                                            \
  ROW(48, cl_int, clEnqueueReadBuffer, TRANSFER, size_t offset, size_t size, void *data, EVENTS)                       \
  ROW(49, cl_int, clEnqueueWriteBuffer, TRANSFER, size_t offset, size_t size, const void *data, EVENTS)                \
  ROW(50, cl_int, clEnqueueCopyBuffer, COPY, size_t, size_t, size_t, EVENTS)                                           \
  ROW(51, cl_int, clEnqueueReadImage, TRANSFER, BOX, void *data, EVENTS)                                               \
  ROW(52, cl_int, clEnqueueWriteImage, TRANSFER, BOX, const void *data, EVENTS)                                        \
  ROW(54, cl_int, clEnqueueCopyImageToBuffer, COPY, const size_t *, const size_t *, size_t, EVENTS)                    \
  ROW(56, void *, clEnqueueMapBuffer, TRANSFER, cl_ulong flags, size_t offset, size_t size, EVENTS, cl_int *error)     \
  ROW(57, void *, clEnqueueMapImage, TRANSFER, cl_ulong flags, const size_t *origin, const size_t *region,             \
      size_t *row_pitch, size_t *slice_pitch, EVENTS, cl_int *error)                                                   \
  ROW(59, cl_int, clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *,        \
      const size_t *, EVENTS)                                                                                          \
  ROW(60, cl_int, clEnqueueTask, cl_command_queue, cl_kernel, EVENTS)                                                  \
  ROW(81, cl_int, clSetEventCallback, cl_event, cl_int, event_callback *, void *)                                      \
  ROW(82, cl_mem, clCreateSubBuffer, cl_mem, cl_ulong, cl_uint, const void *, cl_int *)                                \
  ROW(84, cl_event, clCreateUserEvent, cl_context, cl_int *)                                                           \
  ROW(85, cl_int, clSetUserEventStatus, cl_event, cl_int)                                                              \
  ROW(86, cl_int, clEnqueueReadBufferRect, TRANSFER, RECTANGLE, void *data, EVENTS)                                    \
  ROW(87, cl_int, clEnqueueWriteBufferRect, TRANSFER, RECTANGLE, const void *data, EVENTS)                             \
  ROW(88, cl_int, clEnqueueCopyBufferRect, COPY, RECTANGLE, EVENTS)                                                    \
  ROW(96, cl_mem, clCreateImage, cl_context context, cl_ulong flags, const cl_image_format *format,                    \
      const cl_image_desc *description, HOST_DATA)                                                                     \
  ROW(97, cl_program, clCreateProgramWithBuiltInKernels, cl_context, DEVICES, const char *, cl_int *)                  \
  ROW(98, cl_int, clCompileProgram, cl_program, DEVICES, const char *, cl_uint, const cl_program *, const char **,     \
      program_callback *, void *)                                                                                      \
  ROW(99, cl_program, clLinkProgram, cl_context, DEVICES, const char *, cl_uint, const cl_program *,                   \
      program_callback *, void *, cl_int *)                                                                            \
  ROW(102, cl_int, clEnqueueFillBuffer, cl_command_queue, cl_mem, const void *, size_t, size_t, size_t, EVENTS)        \
  ROW(107, void *, clGetExtensionFunctionAddressForPlatform, cl_platform_id, const char *)                             \
  ROW(126, void *, clSVMAlloc, cl_context, cl_ulong, size_t, cl_uint)                                                  \
  ROW(134, cl_int, clSetKernelArgSVMPointer, cl_kernel, cl_uint, const void *)                                         \
  ROW(137, cl_kernel, clCloneKernel, cl_kernel, cl_int *)                                                              \
  ROW(138, cl_program, clCreateProgramWithIL, cl_context, const void *, size_t, cl_int *)                              \
  ROW(146, cl_mem, clCreateBufferWithProperties, cl_context context, const cl_ulong *properties, cl_ulong flags,       \
      size_t size, HOST_DATA)                                                                                          \
  ROW(147, cl_mem, clCreateImageWithProperties, cl_context context, const cl_ulong *properties, cl_ulong flags,        \
      const cl_image_format *format, const cl_image_desc *description, HOST_DATA)
