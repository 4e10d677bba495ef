memyard_device_test(memory capture_test.c control_test.c custom_test.c insight_test.c lending_test.c
                    misuse_test.c model_test.c resize_test.c reuse_test.c)
